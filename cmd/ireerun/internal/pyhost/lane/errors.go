package lane

import (
	"encoding/json"
	"errors"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/queue"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// These keep an error within one message, however JSON escapes it.
const (
	maxErrorText = 64 << 10
	maxChain     = 64
)

// describeError returns the JSON of which _errors.py makes an exception.
func describeError(err error) []byte {
	code := status.Of(err).Error()
	text := err.Error()
	if _, hasCode := errors.AsType[*core.Error](err); !hasCode {
		text = code + ": " + text
	}
	described, _ := json.Marshal(map[string]any{ // All of these values have a form in JSON.
		"code":       code,
		"text":       text[:min(len(text), maxErrorText)],
		"state_lost": queue.LostState(err),
		"details":    detailsOf(err),
	})
	return described
}

// detailsOf returns the exception's attributes.
func detailsOf(err error) map[string]any {
	if e, ok := errors.AsType[*core.CrashError](err); ok {
		own := !queue.IsInherited(err)
		return map[string]any{
			"device":      e.Device,
			"signal":      e.Signal,
			"address":     e.Address,
			"system_call": e.SystemCall,
			"executable":  e.Executable,
			"dispatch":    e.Dispatch,
			"workgroup":   e.Workgroup,
			"stderr":      e.Stderr,
			"culprit":     e.Culprit && own,
			"retryable":   e.Retryable && own,
		}
	}
	if e, ok := errors.AsType[*core.DispatchError](err); ok {
		return map[string]any{"device": e.Device, "executable": e.Executable, "dispatch": e.Dispatch, "workgroup": e.Workgroup}
	}
	if e, ok := errors.AsType[*core.MemoryError](err); ok {
		return map[string]any{"device": e.Device, "requested": e.Requested, "in_use": e.InUse, "limit": e.Limit}
	}
	if e, ok := errors.AsType[*core.DeadlockError](err); ok {
		return map[string]any{"chain": e.Chain[:min(len(e.Chain), maxChain)]}
	}
	return map[string]any{}
}
