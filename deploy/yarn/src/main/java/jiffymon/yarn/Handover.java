package jiffymon.yarn;

import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/** One version of the hand-over file, whose format is in publish/doc.go. It is immutable. */
final class Handover {
  /** A figure that the agent does not have. */
  static final long NONE = -1;

  /** No figure is taken that is older than this, whatever the file allows. */
  private static final long MAX_AGE_MILLIS = 30_000;

  /** Differs between two runs of the agent, whose clocks and counters are unrelated. */
  final String run;
  /** The agent's monotonic clock. */
  final long elapsedMillis;

  private final long wallMillis;
  private final long maxAgeMillis;
  private final long readAtMillis;
  private final Map<String, Container> containers = new HashMap<>();

  /** One line of the file. Sizes are in bytes. */
  final class Container {
    final String id;
    final String cpuSource;
    final long cpuMicros;
    final long cpuMicrosPerSecond;
    final long rss;
    final long virtual;
    final long settledRss;
    final long settledVirtual;

    private Container(String[] fields) throws IOException {
      id = fields[1];
      cpuSource = fields[2];
      cpuMicros = figure(fields[3]);
      cpuMicrosPerSecond = figure(fields[4]);
      rss = figure(fields[5]);
      virtual = figure(fields[6]);
      settledRss = figure(fields[7]);
      settledVirtual = figure(fields[8]);
    }

    boolean hasCpu() {
      return cpuMicros != NONE && cpuMicrosPerSecond != NONE;
    }

    boolean hasMemory() {
      return rss != NONE && virtual != NONE && settledRss != NONE && settledVirtual != NONE;
    }

    /** Whether this line's CPU counter goes on from an earlier line's. */
    boolean continues(Container earlier) {
      return earlier != null
          && run.equals(earlier.file().run)
          && id.equals(earlier.id)
          && cpuSource.equals(earlier.cpuSource)
          && cpuMicros >= earlier.cpuMicros;
    }

    Handover file() {
      return Handover.this;
    }
  }

  /**
   * Parses a whole file, or none of it. Fields may be added to the end of any line without a new
   * version. No message quotes the text, since a wrong path could lead to any file.
   *
   * @param readAtMillis the monotonic time at which this text was first read
   */
  Handover(String text, long readAtMillis) throws IOException {
    String[] lines = text.split("\n");
    if (!text.startsWith("jiffymon-handover ")) {
      throw new IOException("it is not a hand-over file");
    }
    if (!text.startsWith("jiffymon-handover 1 ")) {
      throw new IOException("its version is not 1; install the plug-in that came with the agent");
    }
    if (!text.endsWith("\nend\n")) {
      throw new IOException("it is cut short");
    }
    String[] header = fields(lines[0], 6);
    run = header[2];
    wallMillis = number(header[3]);
    elapsedMillis = number(header[4]);
    maxAgeMillis = Math.min(number(header[5]), MAX_AGE_MILLIS);
    this.readAtMillis = readAtMillis;
    for (int i = 1; i < lines.length - 1; i++) {
      String[] fields = fields(lines[i], 9);
      containers.put(fields[0], new Container(fields));
    }
  }

  /** Returns the container whose root process has this pid, or null. */
  Container container(String pid) {
    return containers.get(pid);
  }

  /**
   * Whether the figures may still be used. The wall clock shows that a file was old when it was
   * first read, and the monotonic one keeps a step of the wall clock from reviving it.
   */
  boolean isFresh(long wallNowMillis, long monotonicNowMillis) {
    return Math.abs(wallNowMillis - wallMillis) <= maxAgeMillis
        && monotonicNowMillis - readAtMillis <= maxAgeMillis;
  }

  private static String[] fields(String line, int least) throws IOException {
    String[] fields = line.split(" ");
    if (fields.length < least) {
      throw new IOException("a line has too few fields");
    }
    return fields;
  }

  private static long figure(String field) throws IOException {
    return field.equals("-") ? NONE : number(field);
  }

  private static long number(String field) throws IOException {
    long number;
    try {
      number = Long.parseLong(field);
    } catch (NumberFormatException e) {
      number = NONE;
    }
    if (number < 0) {
      throw new IOException("a field is not a whole number of 0 or more");
    }
    return number;
  }
}
