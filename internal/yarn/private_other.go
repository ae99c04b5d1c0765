//go:build !linux

package yarn

import (
	"errors"
	"time"
)

// Containers are only measured on Linux.

type directory struct{ path string }

func openPrivate(string, ...string) (directory, error) { return directory{}, errors.ErrUnsupported }
func (directory) names() ([]string, error)             { return nil, errors.ErrUnsupported }
func (directory) read(string) (string, time.Time, error) {
	return "", time.Time{}, errors.ErrUnsupported
}
func (directory) close() {}
