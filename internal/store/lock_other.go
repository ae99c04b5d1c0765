//go:build !unix

package store

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.ErrUnsupported }

// DiskUnwritable is always false here, since no log can be opened.
func DiskUnwritable(error) bool { return false }
