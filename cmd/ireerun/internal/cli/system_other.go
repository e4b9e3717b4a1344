//go:build !windows

package cli

import (
	"errors"
	"os"
	"syscall"
)

// What the help of serve says of rescans and of stopping.
const (
	rescanHelp = "SIGHUP rolls out new versions and changed settings of models."
	pollHelp   = ", and not only on SIGHUP"
	stopSignal = "SIGTERM"
)

func describeSignal(signal syscall.Signal) string { return "a signal (" + signal.String() + ")" }

func isClosedPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }

func allowEscapes(*os.File) bool { return true }
