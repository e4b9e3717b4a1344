package program

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// explainDevices rewrites the failure of a module that found no device to its liking.
// The compiler's own text for that is a dump of its target attribute, a page long.
func explainDevices(ctx context.Context, err error, code *vm.Module, set *device.Set) error {
	failure, ok := errors.AsType[*vm.Error](err)
	if ok && failure.Import == "hal.device.query.i64" {
		return failure.Err // A device did not start, which is no fault of the code that first asked about it.
	}
	if !ok || failure.Import != "" {
		return err
	}
	if strings.Contains(failure.Err.Error(), "none of the executable binaries in the module are supported") {
		return explainLoader(ctx, err, code, set)
	}
	find := func(pattern string) string {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(failure.Err.Error()); match != nil {
			return match[1]
		}
		return ""
	}
	name := find("HAL device `([^`]*)` ")
	kind := find(`#hal\.device\.target<"([^"]*)"`)
	if name == "" {
		return err
	}
	format := find(`(?:#hal\.executable\.target<"[^"]*", "|available formats: \[)([^"\]]*)`)
	wanted := strings.TrimSpace(kind + " device")
	if details := strings.Trim(find(`\barch = "([^"]*)"`)+", "+format, ", "); details != "" {
		wanted += " (" + details + ")"
	}
	offered, matching := describeDevices(ctx, set, kind)
	if ordinal, _ := strconv.Atoi(find(`\bordinal = (\d+)`)); ordinal >= matching && matching > 0 {
		return status.Errorf(status.Incompatible, "the module needs %d %s devices, and %q found no match; it was given %s; add another --device",
			ordinal+1, kind, name, offered)
	}
	fix := adviceFor(kind, format, matching > 0)
	return status.Errorf(status.Incompatible, "the module needs a %s for %q, but was given %s; %s", wanted, name, offered, fix)
}

// explainLoader is explainDevices for a module with inline execution, whose own text names no format.
func explainLoader(ctx context.Context, err error, code *vm.Module, set *device.Set) error {
	for _, call := range code.ImportCalls(nil) {
		if call.Import != "hal_loader.executable.query_support" || len(call.Args) != 1 || call.Args[0].Rodata == nil {
			continue
		}
		format, readErr := call.Args[0].Rodata.Bytes()
		if readErr != nil {
			return err
		}
		offered, matching := describeDevices(ctx, set, "local")
		return status.Errorf(status.Incompatible, "the module has kernels of format %.60q, but was given %s; %s",
			format, offered, adviceFor("local", string(format), matching > 0))
	}
	return err
}

func describeDevices(ctx context.Context, set *device.Set, kind string) (text string, matching int) {
	var descriptions []string
	for _, d := range set.Devices {
		info, err := d.Info(ctx)
		if err != nil {
			descriptions = append(descriptions, d.Name+" (unavailable)")
			continue
		}
		if matches, _ := info.Query("hal.device.id", kind+"*"); matches != 0 {
			matching++
		}
		what := info.Name
		if !info.Private {
			what = "a CPU"
		}
		if info.Architecture != "" {
			what += ", " + info.Architecture
		}
		descriptions = append(descriptions, fmt.Sprintf("%s (%s)", d.Name, what))
	}
	return strings.Join(descriptions, " and "), matching
}
