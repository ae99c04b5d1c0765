//go:build !linux

package discover

import "errors"

func statDir(string) (dirInfo, error) { return dirInfo{}, errors.ErrUnsupported }

type inotify struct{}

func newInotify() (*inotify, error)      { return nil, errors.ErrUnsupported }
func (*inotify) add(string) (int, error) { return 0, errors.ErrUnsupported }
func (*inotify) remove(int)              {}
func (*inotify) wait() bool              { return false }
func (*inotify) drain(func(event)) bool  { return false }
func (*inotify) close() error            { return nil }
