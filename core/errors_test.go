package core_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/vm"
)

func TestAnApplicationsErrorIsNeverLost(t *testing.T) {
	rt := open(t)
	var given error
	m := load(t, rt, "testdata/update.vmfb", core.WithHostModule("host", map[string]any{"visit": func() error { return given }}))
	earlier := errorOf(m.Function("absent"))
	for name, c := range map[string]struct {
		err  error
		code hal.Code
	}{
		"plain":             {errors.New("no luck"), core.ErrUnknown},
		"a bare code":       {core.ErrDataLoss, core.ErrDataLoss},
		"the zero code":     {hal.Code(0), core.ErrUnknown},
		"a literal":         {&core.Error{Code: core.ErrNotFound}, core.ErrNotFound},
		"a wrapped literal": {fmt.Errorf("looking: %w", &core.Error{Code: core.ErrAborted}), core.ErrAborted},
		"an empty literal":  {&core.Error{}, core.ErrUnknown},
		"a nil pointer":     {(*core.Error)(nil), core.ErrUnknown},
		"a detail":          {&core.CrashError{}, core.ErrUnknown},
		"the VM's":          {&vm.Error{}, core.ErrUnknown},
		"handed back":       {earlier, core.ErrNotFound},
	} {
		given = c.err
		fence := rt.NewSemaphore(name).At(1)
		check(t, fence.Fail(given))
		for _, got := range []error{errorOf(m.Call(t.Context(), "visit")), fence.Wait(t.Context())} {
			if !errors.Is(got, given) || detail[*core.Error](t, got).Code != c.code || !strings.HasPrefix(got.Error(), c.code.Error()+": ") {
				t.Errorf("%s: got %v", name, got)
			}
		}
	}
}

func TestEveryCodeIsExportedAndDocumented(t *testing.T) {
	exported := map[hal.Code]string{
		core.ErrCancelled: "ErrCancelled", core.ErrUnknown: "ErrUnknown", core.ErrInvalidArgument: "ErrInvalidArgument",
		core.ErrDeadlineExceeded: "ErrDeadlineExceeded", core.ErrNotFound: "ErrNotFound", core.ErrAlreadyExists: "ErrAlreadyExists",
		core.ErrPermissionDenied: "ErrPermissionDenied", core.ErrOutOfMemory: "ErrOutOfMemory", core.ErrAborted: "ErrAborted",
		core.ErrFailedPrecondition: "ErrFailedPrecondition", core.ErrOutOfRange: "ErrOutOfRange", core.ErrInternal: "ErrInternal",
		core.ErrUnimplemented: "ErrUnimplemented", core.ErrUnavailable: "ErrUnavailable", core.ErrDataLoss: "ErrDataLoss",
		core.ErrUnauthenticated: "ErrUnauthenticated", core.ErrDeferred: "ErrDeferred", core.ErrIncompatible: "ErrIncompatible",
		core.ErrDeadlock: "ErrDeadlock", core.ErrDeviceLost: "ErrDeviceLost", core.ErrForbidden: "ErrForbidden",
	}
	page := string(must(os.ReadFile("../docs/errors.md"))(t))
	for code := hal.Code(1); code < 256; code++ {
		if strings.HasPrefix(code.Error(), "STATUS_") {
			continue
		}
		if !strings.Contains(page, "`"+code.Error()+"`") || exported[code] == "" || !strings.Contains(page, "`"+exported[code]+"`") {
			t.Errorf("%v is not exported, or not in docs/errors.md", code)
		}
	}
}
