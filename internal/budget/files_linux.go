package budget

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func limitFiles(n int) error {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	if err == nil {
		limit.Cur = min(limit.Cur, uint64(n))
		err = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)
	}
	if err != nil {
		return fmt.Errorf("lower the open-file limit: %w", err)
	}
	return nil
}
