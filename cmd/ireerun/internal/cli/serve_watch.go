package cli

import (
	"os"
	"syscall"
	"time"
)

// fileState is zero for a file that is missing.
type fileState struct{ size, modified int64 }

func stateOf(path string) fileState {
	info, err := os.Stat(path)
	if err != nil {
		return fileState{}
	}
	return fileState{info.Size(), info.ModTime().UnixNano()}
}

// fileWatch follows a file from one look to the next.
type fileWatch struct {
	path           string
	reported, last fileState
}

func newFileWatch(path string) *fileWatch {
	state := stateOf(path)
	return &fileWatch{path: path, reported: state, last: state}
}

// changed reports a change once it has lasted for two looks, so that a file is not read while it is being saved.
func (w *fileWatch) changed() bool {
	before := w.last
	w.last = stateOf(w.path)
	if w.last != before || w.last == w.reported {
		return false
	}
	w.reported = w.last
	return true
}

// watchFile asks for a rescan, as SIGHUP does, whenever a file has changed. With no interval it does nothing.
func watchFile(path string, interval time.Duration, rescans chan<- os.Signal) (stop func()) {
	watch := newFileWatch(path)
	polls := time.Tick(interval) // It is nil for zero.
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-polls:
				if watch.changed() {
					askForRescan(rescans)
				}
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}

func askForRescan(rescans chan<- os.Signal) {
	select {
	case rescans <- syscall.SIGHUP:
	default: // One is due already.
	}
}
