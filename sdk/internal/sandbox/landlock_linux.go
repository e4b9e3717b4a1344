//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"os"
	"runtime"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	landlockcalls "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core/hal"
)

// The versions of Landlock that can first refuse truncation, and confine all threads at once.
const truncateVersion, allThreadsVersion = 3, 8

func checkLandlock(needs hal.Needs) error {
	version, err := landlockcalls.LandlockGetABIVersion()
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return errUnavailable("the kernel has Landlock, but it is turned off; add landlock to the boot option lsm")
	case err != nil:
		return errUnavailable("Landlock is missing (%w); it needs Linux 5.13 or later with CONFIG_SECURITY_LANDLOCK, "+
			"and a container's seccomp profile must allow the landlock calls", err)
	case version < truncateVersion && usesFiles(needs):
		return errUnavailable("the driver needs files, and Landlock before Linux 6.2 cannot keep them from being truncated")
	}
	return nil
}

func usesFiles(needs hal.Needs) bool { return len(needs.Read)+len(needs.Write) > 0 }

// restrictFiles puts every thread under Landlock. Of what later kernels add, it takes whatever this one has: the filter
// refuses sockets and signals anyway.
func restrictFiles(needs hal.Needs) error {
	rules := pathRules(slices.Concat(needs.Libraries, needs.Read), landlock.ROFiles, landlock.RODirs)
	for _, rule := range pathRules(needs.Write, landlock.RWFiles, landlock.RWDirs) {
		rules = append(rules, rule.(landlock.FSRule).WithIoctlDev())
	}
	ruleset, _, err := landlock.V6.BestEffort().NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	if version, _ := landlockcalls.LandlockGetABIVersion(); version < allThreadsVersion {
		return restrictEachThread(ruleset)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	return landlockcalls.LandlockRestrictSelf(ruleset, landlockcalls.FlagRestrictSelfTSync)
}

func pathRules(paths []string, forFile, forFolder func(...string) landlock.FSRule) []landlock.Rule {
	var rules []landlock.Rule
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
		case info.IsDir():
			rules = append(rules, forFolder(path))
		default:
			rules = append(rules, forFile(path))
		}
	}
	return rules
}
