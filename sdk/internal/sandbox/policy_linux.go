//go:build amd64 || arm64

package sandbox

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
)

// This file says which system calls pass without the host. Some names exist on only one kind of processor.

// harmlessCalls act only on the process itself, and on the descriptors that it has been left or is sent. The socket that
// it listens on has no name any more.
const harmlessCalls = `
	read readv pread64 write writev lseek fstat close recvmsg accept4
	epoll_ctl epoll_wait epoll_pwait epoll_pwait2
	brk munmap
	rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit_group
	rseq set_robust_list arch_prctl sched_yield sched_getaffinity getcpu
	nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time
	getpid getppid gettid getuid geteuid getgid getegid getrandom getrlimit getrusage sysinfo`

// Landlock decides what these may reach.
const (
	readingCalls = `open openat getdents64 getcwd stat lstat newfstatat statx access faccessat faccessat2 readlink readlinkat`
	writingCalls = `pwrite64 ftruncate fsync mkdir mkdirat unlink unlinkat rename renameat`
)

// allowedCalls returns those that pass with any arguments.
func allowedCalls(needs hal.Needs) []string {
	calls := strings.Fields(harmlessCalls)
	if usesFiles(needs) {
		calls = append(calls, strings.Fields(readingCalls)...)
	}
	if len(needs.Write) > 0 {
		calls = append(calls, strings.Fields(writingCalls)...)
	}
	return append(calls, needs.Calls...)
}

// overridingRules hold even for the calls that a driver declares. With these commands a descriptor would signal other
// processes, or change a file that may only be read.
func overridingRules() []rule {
	var rules []rule
	for _, command := range []uint32{unix.F_SETOWN, unix.F_SETOWN_EX, unix.F_SETSIG, unix.F_SETLEASE, unix.F_NOTIFY, unix.F_ADD_SEALS} {
		rules = append(rules, ask(unix.SYS_FCNTL, is(1, command)))
	}
	const fileSystems, attributes, sockets, clones = 'f', 'X', 0x89, 0x94
	for _, family := range []uint32{fileSystems, attributes, sockets, clones} {
		rules = append(rules, ask(unix.SYS_IOCTL, isApartFrom(1, family<<8, ^uint32(0xFF00))))
	}
	return rules
}

// argumentRules are for the calls that allowedCalls leaves out. The first rule that matches decides.
func argumentRules(hostSocket int) []rule {
	self := uint32(os.Getpid())
	return slices.Concat(futexRules(), memoryRules(), descriptorRules(), []rule{
		allow(unix.SYS_TGKILL, is(0, self)),
		allow(unix.SYS_KILL, is(0, self)),
		allow(unix.SYS_SENDMSG, is(0, uint32(hostSocket))),
		allow(unix.SYS_PRLIMIT64, is(0, 0), is(2, 0), highIs(2, 0)), // It only reads.
		allow(unix.SYS_PRCTL, is(0, unix.PR_SET_NAME)),
		allow(unix.SYS_PRCTL, is(0, unix.PR_GET_NAME)),
		allow(unix.SYS_PRCTL, is(0, unix.PR_SET_VMA)),
		// Its flags are in memory, where they cannot be checked. The C library then uses clone.
		refuse(unix.ENOSYS, unix.SYS_CLONE3),
	})
}

// futexRules leave out priority inheritance, which nothing here uses and which has had many flaws.
func futexRules() []rule {
	const private, realTime = 128, 256
	const wait, wake, waitBits, wakeBits = 0, 1, 9, 10
	var rules []rule
	for _, operation := range []uint32{wait, wake, waitBits, wakeBits} {
		rules = append(rules, allow(unix.SYS_FUTEX, isApartFrom(1, operation, private|realTime)))
	}
	return rules
}

// memoryRules keep the mappings of shared memory what they are. The host's seals are what protects the memory itself.
func memoryRules() []rule {
	start := uint32(platform.RegionStart() >> 32)
	end := start + platform.RegionSize>>32
	inRegion := func(argument int) []test { return []test{highAtLeast(argument, start), highBelow(argument, end)} }
	rules := []rule{
		// These kinds of memory would count against no limit.
		ask(unix.SYS_MMAP, has(3, unix.MAP_GROWSDOWN|unix.MAP_HUGETLB)),
		ask(unix.SYS_MMAP, has(3, unix.MAP_SHARED), has(3, unix.MAP_ANONYMOUS)),
		ask(unix.SYS_MMAP, append(inRegion(0), lacks(3, unix.MAP_SHARED))...),
		allow(unix.SYS_MMAP),
		ask(unix.SYS_MPROTECT, append(inRegion(0), has(2, unix.PROT_WRITE))...),
		allow(unix.SYS_MPROTECT),
		ask(unix.SYS_MREMAP, inRegion(0)...),
		allow(unix.SYS_MREMAP, isApartFrom(3, 0, unix.MREMAP_MAYMOVE)),
	}
	for _, advice := range []uint32{unix.MADV_DONTNEED, unix.MADV_FREE, unix.MADV_HUGEPAGE, unix.MADV_NOHUGEPAGE} {
		rules = append(rules, allow(unix.SYS_MADVISE, is(2, advice)))
	}
	return append(rules, refuse(unix.EINVAL, unix.SYS_MADVISE)) // As by a kernel that does not know the advice.
}

// descriptorRules leave out locks, seals, owners for signals, and the flags that a descriptor shares with the host's.
func descriptorRules() []rule {
	var rules []rule
	for _, command := range []uint32{unix.F_GETFD, unix.F_SETFD, unix.F_GETFL, unix.F_DUPFD_CLOEXEC} {
		rules = append(rules, allow(unix.SYS_FCNTL, is(1, command)))
	}
	return append(rules, refuse(unix.EPERM, unix.SYS_FCNTL, is(1, unix.F_SETFL))) // Go tries this on each file that it opens.
}
