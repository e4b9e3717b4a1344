package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// signalled is what shells add to a signal's number to make an exit status.
const signalled = 128

// interruption is the cause of a context that a signal ended.
type interruption syscall.Signal

func (i interruption) Error() string { return "stopped by " + describeSignal(syscall.Signal(i)) }

// watchSignals returns a context that the first Ctrl-C or SIGTERM cancels. A second one ends the process.
// On Windows, Go reports Ctrl-Break as Ctrl-C, and a console that closes as SIGTERM.
func watchSignals() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	// Asking for SIGPIPE makes a write to a closed pipe an error, so that the plugins are still shut down in order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		select {
		case received := <-signals:
			number, _ := received.(syscall.Signal)
			cancel(interruption(number))
		case <-ctx.Done():
		}
		signal.Stop(signals)
	}()
	return ctx, func() { cancel(nil) }
}
