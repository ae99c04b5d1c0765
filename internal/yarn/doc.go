// Package yarn tells discovery about a node's YARN containers. It reads
// Hadoop's configuration, finds containers by their pid files and cgroups, and
// asks the NodeManager what each was allocated and the ResourceManager for its
// application's name and queue.
//
// It only reads. Under nmPrivate, where tokens and key stores lie, it opens
// nothing but directories, pid files and exit-code files, and follows no link.
//
// # Configuration
//
// core-site.xml and yarn-site.xml are read once, at the start, by Hadoop's rules: final,
// ${variables}, XInclude with fallbacks, attributes and hex. A file that cannot be understood
// ends the agent with status 2 and the file, line and property. A flag overrides a property,
// even a broken one. The properties, after "yarn.nodemanager.", and their flags are:
//
//   - resource.percentage-physical-cpu-limit: --yarn-cpu-limit.
//   - resource.cpu-vcores, or hardware detection. The NodeManager's live figure wins over
//     both: --yarn-vcores.
//   - local-dirs: --yarn-local-dir.
//   - linux-container-executor.cgroups.hierarchy, below .v2.mount-path or .mount-path under
//     .v2.enabled: --yarn-cgroup.
//   - webapp.address, or webapp.https.address under yarn.http.policy; bind-host: --yarn-url.
//   - resource.memory-mb, vmem-pmem-ratio, container-monitor.interval-ms.
//
// ${user.name} and ${env.NAME} are the agent's own unless you give the NodeManager's, as in
// --yarn-define user.name=yarn. Hadoop's default local-dirs contains ${user.name}. An unknown
// variable in one of these properties is an error. Includes from URLs are refused, and so are
// entities that stand for more than plain text.
//
// # Containers and allocations
//
// A container is found by its pid file, by a cgroup that has its id as a name, or both. It
// lasts as long as its root process or, with a cgroup, until that is empty. Its exit code is
// the root's, and a relaunch is a new lifetime with the same id.
//
//   - A cgroup beside a pid file: the agent takes it if it is in the configured hierarchy, or
//     holds the root process. Any other is listed under its path.
//   - Docker's cgroup below a container's: the agent counts it as part of the container.
//   - A cgroup for CPU only, as resource.cpu.enabled gives on cgroup v1: the agent takes
//     memory from the processes. The NodeManager's service holds that memory too, and the
//     node's sum has it once.
//   - An empty cgroup: the agent ignores it.
//   - A pid file that is older than the process it names: the agent ignores it, unless the
//     process's cgroup or its executor's arguments have the container's id. So a step of the
//     clock hides no container.
//   - A container shorter than --interval: the agent reads the pid and exit-code files as they
//     appear, and makes a record with the exit code, user, allocation and queue.
//   - Containers that ran while the agent was paused: the agent makes a record of each whose
//     directory it was told of, and counts the rest in discovery_gaps.
//
// A new container is asked about at once, and the whole list every --yarn-poll-interval,
// because that makes the NodeManager list every log directory. When requests fail, allocations
// are stale, denied or malformed, and all else goes on. If only /ws/v1/node/info is not found,
// the node's capacity is that of the files.
//
// When the agent is refused any part of nmPrivate, or hidepid hides a container, the node's
// yarn_containers_* figures are denied. When no local directory has an nmPrivate, they are
// unsupported. Neither holds if YARN's parent cgroup or a container's exists: the cgroups then
// list the containers.
//
// The agent asks about an application when it first has a container on the node, and retries
// at longest after two minutes. A container's record waits up to ten seconds for the answer.
// To follow an application that is moved, the agent asks again about one running application
// every ten seconds, and about each at most every 30.
//
// The keytab is read again for each login, so it can be replaced while the agent runs. A
// certificate with no alternative name, as keytool makes by default, is matched by its common
// name, unless its authority has name constraints. A wildcard stands for one label.
//
// # Limits
//
//   - Hadoop's files: 8 MiB and 256 files in all; includes 16 deep; elements 32 deep; 1 MiB
//     and 19 substitutions a value. Past that: status 2.
//   - A directory of nmPrivate: 100,000 entries. Past that: a warning, and the rest is left
//     out.
//   - A NodeManager's or ResourceManager's reply: 8 MiB, 50,000 containers, 10 seconds, no
//     redirects. Past that: a warning, and allocations or new queues are unavailable.
//   - Directories of nmPrivate that are watched: 4,096, and the user's inotify limits. Past
//     that: a warning. The rest are read once a second, which can miss short containers and
//     exit codes.
//
// A container that lives between two samples has CPU and memory figures only from a cgroup
// that accounts for them. With exit accounting it has its CPU time too.
package yarn
