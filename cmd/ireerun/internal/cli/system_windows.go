package cli

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// What the help of serve says of rescans and of stopping.
const (
	rescanHelp = "--poll_interval and --model_control roll out new versions."
	pollHelp   = ", and for a changed config file"
	stopSignal = "Ctrl-C"
)

func describeSignal(signal syscall.Signal) string {
	if signal == syscall.SIGINT {
		return "Ctrl-C or Ctrl-Break"
	}
	return "the closing of the console, a logoff or a shutdown"
}

func isClosedPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) ||
		errors.Is(err, windows.ERROR_NO_DATA) ||
		errors.Is(err, windows.ERROR_PIPE_NOT_CONNECTED)
}

// allowEscapes reports whether a console now obeys escape sequences, which it would otherwise print.
func allowEscapes(console *os.File) bool {
	var mode uint32
	handle := windows.Handle(console.Fd())
	return windows.GetConsoleMode(handle, &mode) == nil &&
		windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
