//go:build amd64 || arm64

package sandbox

import (
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/go-plugin"
	"golang.org/x/sys/unix"
)

// dropDescriptors takes away those that the host passed on, and those that the program has opened for itself, as an
// init function may. Each then stands for /dev/null, since its owner may still use the number.
func dropDescriptors(hostSocket int) error {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: os.DevNull, Err: err}
	}
	defer unix.Close(null)
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		descriptor, _ := strconv.Atoi(entry.Name())
		if descriptor <= unix.Stderr || descriptor == hostSocket || descriptor == null || !isForeign(descriptor) {
			continue
		}
		if err := unix.Dup3(null, descriptor, unix.O_CLOEXEC); err != nil {
			return os.NewSyscallError("dup3", err)
		}
	}
	return nil
}

// isForeign reports whether an open descriptor is neither Go's own nor go-plugin's.
func isForeign(descriptor int) bool {
	var info unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0)
	if err != nil || unix.Fstat(descriptor, &info) != nil {
		return false
	}
	if inherited := flags&unix.FD_CLOEXEC == 0; inherited {
		return true
	}
	if info.Mode&unix.S_IFMT == unix.S_IFSOCK {
		address, _ := unix.Getsockname(descriptor)
		local, isUnix := address.(*unix.SockaddrUnix)
		return !isUnix || filepath.Dir(local.Name) != os.Getenv(plugin.EnvUnixSocketDir)
	}
	var system unix.Statfs_t
	if unix.Fstatfs(descriptor, &system) != nil {
		return true
	}
	switch system.Type {
	case unix.PIPEFS_MAGIC, unix.ANON_INODE_FS_MAGIC:
		return false
	case unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC: // Go reads its CPU quota from these.
		access, _ := unix.FcntlInt(uintptr(descriptor), unix.F_GETFL, 0)
		return access&unix.O_ACCMODE != unix.O_RDONLY
	}
	return true
}
