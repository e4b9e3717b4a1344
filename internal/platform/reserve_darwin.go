package platform

import "golang.org/x/sys/unix"

// reserve takes the disk space for an empty file that is about to grow.
func reserve(file File, size int64) error {
	return unix.FcntlFstore(file.Fd(), unix.F_PREALLOCATE, &unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size})
}
