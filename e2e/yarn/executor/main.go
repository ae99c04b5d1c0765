// Executor stands in for container-executor, the setuid program that Hadoop's
// LinuxContainerExecutor runs, and that only Hadoop's own archives hold. It
// takes the same command line, but must be run by root and checks nothing.
//
// The NodeManager makes, configures and removes the cgroups. This only moves a
// container into those that it is told.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// noSuchProcess is the exit status that the NodeManager takes as no failure of a signal.
const noSuchProcess = 9

func main() {
	status, err := execute(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = max(status, 1)
	}
	os.Exit(status)
}

// execute takes --checksetup, or LOCAL_USER YARN_USER COMMAND ARGUMENT...
func execute(args []string) (status int, err error) {
	switch {
	case len(args) == 1 && args[0] == "--checksetup":
		return 0, nil
	case len(args) == 13 && args[2] == "1":
		return launch(launchArgs{
			user: args[0], app: args[3], id: args[4], workDir: args[5], script: args[6], tokens: args[7],
			pidFile: args[9], logDirs: args[11], cgroups: args[12],
		})
	case len(args) == 5 && args[2] == "2":
		return signal(args[3], args[4])
	case len(args) >= 4 && args[2] == "3":
		return 0, remove(args[3], args[4:])
	}
	return 0, fmt.Errorf("cannot stand in for %q", args)
}

type launchArgs struct{ user, app, id, workDir, script, tokens, pidFile, logDirs, cgroups string }

// launch runs a container to its end, in a session of its own.
func launch(a launchArgs) (status int, err error) {
	owner, err := lookUp(a.user)
	if err != nil {
		return 0, err
	}
	if err := prepare(a, int(owner.Uid), int(owner.Gid)); err != nil {
		return 0, err
	}
	// The shell waits for the end of its input, so that the script starts in the cgroups.
	cmd := exec.Command("/bin/sh", "-c", "read -r _; exec bash launch_container.sh")
	cmd.Dir, cmd.SysProcAttr = a.workDir, &syscall.SysProcAttr{Setsid: true, Credential: owner}
	gate, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	err = writeNumber(a.pidFile, cmd.Process.Pid)
	for procs := range strings.SplitSeq(strings.TrimPrefix(a.cgroups, "cgroups="), "%") {
		if procs != "none" {
			err = errors.Join(err, os.WriteFile(procs, []byte(strconv.Itoa(cmd.Process.Pid)), 0))
		}
	}
	if err = errors.Join(err, gate.Close()); err != nil {
		return 0, errors.Join(err, cmd.Process.Kill())
	}
	_ = cmd.Wait() // the status tells
	ended := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status = ended.ExitStatus(); ended.Signaled() {
		status = 128 + int(ended.Signal())
	}
	return status, writeNumber(a.pidFile+".exitcode", status)
}

func lookUp(name string) (*syscall.Credential, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	var owner syscall.Credential
	_, err = fmt.Sscan(account.Uid+" "+account.Gid, &owner.Uid, &owner.Gid)
	return &owner, err
}

// prepare gives a container its directories, its script and its tokens.
func prepare(a launchArgs, uid, gid int) (err error) {
	dirs := []string{a.workDir}
	for logs := range strings.SplitSeq(a.logDirs, "%") {
		dirs = append(dirs, filepath.Join(logs, a.app, a.id))
	}
	for _, dir := range dirs {
		err = errors.Join(err, os.MkdirAll(dir, 0o755), os.Chown(dir, uid, gid))
	}
	for name, from := range map[string]string{"launch_container.sh": a.script, "container_tokens": a.tokens} {
		to := filepath.Join(a.workDir, name)
		data, readErr := os.ReadFile(from)
		err = errors.Join(err, readErr, os.WriteFile(to, data, 0o600), os.Chown(to, uid, gid))
	}
	return err
}

func writeNumber(file string, n int) error {
	return errors.Join(os.WriteFile(file+".tmp", []byte(strconv.Itoa(n)), 0o600), os.Rename(file+".tmp", file))
}

// signal signals a container's process group.
func signal(pid, number string) (status int, err error) {
	var group, sig int
	if _, err := fmt.Sscan(pid+" "+number, &group, &sig); err != nil || group <= 1 {
		return 0, fmt.Errorf("cannot send %q to %q", number, pid)
	}
	if err = syscall.Kill(-group, syscall.Signal(sig)); errors.Is(err, syscall.ESRCH) {
		status = noSuchProcess
	}
	return status, err
}

// remove removes a path from each base directory or, with none, as it is.
func remove(path string, bases []string) (err error) {
	if len(bases) == 0 {
		return os.RemoveAll(path)
	}
	for _, base := range bases {
		err = errors.Join(err, os.RemoveAll(filepath.Join(base, path)))
	}
	return err
}
