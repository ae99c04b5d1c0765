//go:build !unix

package publish

import (
	"errors"
	"io/fs"
	"os"
)

func foreignOwner(fs.FileInfo) (uid int, foreign bool) { return 0, false }

func openLocked(string) (*os.File, error) { return nil, errors.ErrUnsupported }
