package fault

import (
	"testing"

	"github.com/ireerun/ireerun/internal/status"
)

func TestWordingAndCodes(t *testing.T) {
	cause := status.Errorf(status.OutOfRange, "too far")
	dispatch := Place{Executable: "model", Dispatch: "matmul", Workgroup: &[3]uint32{1, 2, 3}}
	crash := &Crash{Device: "cpu", Cause: "it died", Place: Place{Dispatch: "matmul"}, Hint: "a hint"}
	const crashText = "device cpu: it died\n  while running dispatch matmul"
	for _, test := range []struct {
		err  error
		code status.Code
		text string
	}{
		{&Command{Device: "cpu", Err: cause}, status.OutOfRange, "device cpu: too far"},
		{&Command{Device: "cpu", Place: Place{Transfer: "fill"}, Err: cause}, status.OutOfRange, "a fill: too far\n  on device cpu"},
		{
			&Command{Device: "cpu", Place: dispatch, Err: cause}, status.OutOfRange,
			"dispatch matmul of executable model, workgroup (1, 2, 3): too far\n  on device cpu",
		},
		{
			&OutOfMemory{Device: "cpu", Requested: 1024, InUse: 1023, Limit: 2000}, status.ResourceExhausted,
			"device cpu is out of memory: 1024 bytes (1.0 KiB) asked for, 1023 bytes in use, limit 2000 bytes (2.0 KiB); " +
				"use smaller inputs, close tensors, or raise the device's memory_limit",
		},
		{
			&OutOfMemory{Device: "cpu", InUse: 1, Limit: 2, Err: cause}, status.ResourceExhausted,
			"device cpu is out of memory: 1 bytes in use, limit 2 bytes: too far",
		},
		{&Deadlock{Chain: []string{"a waits", "b waits"}}, status.Deadlock, "a wait can never end: a waits;\n  b waits"},
		{&Loss{Crash: crash}, status.DeviceLost, crashText + "\n  a hint"},
		{&Loss{Crash: crash, Role: Culprit}, status.DeviceLost, crashText + "\n  a hint\n  this call caused the crash"},
		{&Loss{Crash: crash, Role: Bystander}, status.DeviceLost, crashText + "\n  this call was a bystander"},
		{
			&Loss{Crash: crash, Role: Dependent}, status.DeviceLost,
			crashText + "\n  a hint\n  this call waited on work that was lost in the crash",
		},
		{
			&Loss{Crash: &Crash{Device: "cpu", Cause: "it died", Stderr: "one\ntwo"}}, status.DeviceLost,
			"device cpu: it died\n  its stderr: one\n    two",
		},
	} {
		if test.err.Error() != test.text || status.Of(test.err) != test.code {
			t.Errorf("got %v %q, want %v %q", status.Of(test.err), test.err, test.code, test.text)
		}
	}
}
