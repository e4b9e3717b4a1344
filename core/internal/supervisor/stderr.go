package supervisor

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/internal/plugin/wire"
)

const (
	keptLines   = 8
	longestKept = 300
	longestLine = 16 << 10
)

// Exit is how a plugin process ended.
type Exit struct {
	// KilledBecause is set if the host killed it.
	KilledBecause string
	// Fault means that what it was doing ended it: a bad instruction or access, a panic, an abort or an exit.
	Fault  bool
	Signal string
	// Address is that of a bad access, if HasAddress, and StackPointer that of the thread that made it, or 0.
	Address, StackPointer uint64
	HasAddress            bool
	// Wild means a general protection fault, which has no address.
	Wild   bool
	Panic  string
	Status int
	Stderr string
}

// String returns a predicate such as "died of SIGSEGV at address 0x8".
func (e Exit) String() string {
	switch {
	case e.KilledBecause != "":
		return "was killed because " + e.KilledBecause
	case e.Wild:
		return "died of " + e.Signal + " at an address beyond the address space, which the CPU does not report"
	case e.HasAddress && e.Signal != "":
		return fmt.Sprintf("died of %s at address %#x", e.Signal, e.Address)
	case e.Panic != "":
		return "panicked: " + e.Panic
	case e.Signal != "":
		return "died of " + e.Signal
	}
	return fmt.Sprintf("exited with status %d", e.Status)
}

// stderrReport sorts a plugin's stderr into log entries, plain lines, and the facts in a Go crash report.
type stderrReport struct {
	facts  Exit
	lines  []string
	dumped bool
}

func (r *stderrReport) read(stderr io.Reader, logger hclog.Logger) {
	reader := bufio.NewReaderSize(stderr, longestLine)
	for skip := false; ; {
		line, more, err := reader.ReadLine()
		if err != nil {
			return
		}
		if !skip {
			r.take(wire.Clip(string(line)), logger)
		}
		skip = more
	}
}

func (r *stderrReport) take(line string, logger hclog.Logger) {
	switch {
	case r.takeCrashLine(line) || strings.TrimSpace(line) == "":
	case r.takeLogEntry(line, logger):
	default:
		logger.Info(line)
		r.keep(line)
	}
}

func (r *stderrReport) keep(line string) {
	r.lines = append(r.lines[max(len(r.lines)+1-keptLines, 0):], fmt.Sprintf("%.*s", longestKept, line))
}

func (r *stderrReport) takeLogEntry(line string, logger hclog.Logger) bool {
	var entry map[string]any
	if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &entry) != nil || entry["@message"] == nil {
		return false
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if !strings.HasPrefix(key, "@") {
			pairs = append(pairs, key, entry[key])
		}
	}
	level, message := hclog.LevelFromString(fmt.Sprint(entry["@level"])), wire.Clip(fmt.Sprint(entry["@message"]))
	logger.Log(level, message, pairs...)
	if level >= hclog.Error {
		r.keep(strings.TrimSpace(wire.Clip(fmt.Sprintln(append([]any{message}, pairs...)...))))
	}
	return true
}

// takeCrashLine reports whether line is part of the report that Go's runtime writes as it dies, which runs to the end.
func (r *stderrReport) takeCrashLine(line string) bool {
	f := &r.facts
	head, rest, _ := strings.Cut(line, ": ")
	fields := strings.Fields(line)
	switch {
	case strings.HasPrefix(head, "SIG") && rest != "" && strings.Trim(head, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == "" && f.Signal == "":
		f.Signal = head
	case (head == "panic" || head == "fatal error") && rest != "" && f.Panic == "":
		f.Panic = fmt.Sprintf("%.*s", longestKept, rest)
	case strings.HasPrefix(line, "unexpected fault address"):
	case !r.dumped:
		return false
	case strings.HasPrefix(line, "[signal ") || strings.HasPrefix(line, "PC="):
		if name, ok := strings.CutPrefix(head, "[signal "); ok {
			f.Signal = name
		}
		f.Wild = f.Wild || slices.Contains(fields, "sigcode=128") || slices.Contains(fields, "code=0x80")
		for _, field := range fields {
			if digits, ok := strings.CutPrefix(field, "addr="); ok && !f.HasAddress {
				address, err := strconv.ParseUint(digits, 0, 64)
				f.Address = address
				f.HasAddress = err == nil
			}
		}
	case len(fields) == 2 && (fields[0] == "rsp" || fields[0] == "sp") && f.StackPointer == 0:
		f.StackPointer, _ = strconv.ParseUint(fields[1], 0, 64)
	}
	r.dumped = true
	return true
}

// exit joins the report with what the system says: the signal that ended the process, or else its status.
func (r *stderrReport) exit(signal string, status int, killReason string) Exit {
	exit := r.facts
	exit.Stderr = strings.Join(r.lines, "\n")
	exit.Status = status
	if exit.Signal == "" && signal != "" {
		exit.Signal = signal
		exit.Panic = ""
		if signal == "SIGKILL" {
			exit.KilledBecause = killReason
		}
	}
	exit.Fault = !slices.Contains([]string{"SIGKILL", "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT"}, exit.Signal)
	return exit
}
