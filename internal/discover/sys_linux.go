package discover

import "golang.org/x/sys/unix"

// statDir does not follow a link in the last component.
func statDir(dir string) (dirInfo, error) {
	var st unix.Stat_t
	if err := unix.Lstat(dir, &st); err != nil {
		return dirInfo{}, err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return dirInfo{}, unix.ENOTDIR
	}
	return dirInfo{inode: st.Ino, subdirs: int(st.Nlink) - 2}, nil
}
