package config

import (
	"fmt"
	"slices"
	"strings"
)

// A file that is merely found in the working folder may have come with a download. It can choose among what the user
// has installed, and tune that. Any key without one of these tests is refused, so a new key is safe by default.

func (k key) admit(e entry) error {
	if k.harmless != nil && k.harmless(e) {
		return nil
	}
	return fmt.Errorf("a file that is only found in the working folder may not set this, since it could start, load or expose a program; "+
		"if you trust the file, name it with --config or %s", fileVariable)
}

func always(entry) bool { return true }

func isolated(e entry) bool {
	isolation, _ := readIsolation(e) // A bad value gets its own error later.
	return isolation != "none"
}

// plainDevices allows names, indices and UUIDs. A driver might take any other URI for a file or a host.
func plainDevices(e entry) bool {
	var uris []string
	for _, name := range e.Items {
		uris = append(uris, gpusOf(name)...)
	}
	return !slices.ContainsFunc(uris, func(uri string) bool {
		_, path, _ := strings.Cut(uri, "://")
		return strings.Trim(strings.TrimPrefix(path, "GPU-"), hexDigits+"-") != ""
	})
}

// tuning goes by name: any value, even 1, can be the relative path of a library, and an option's kind is only known
// once its driver runs.
func tuning(e entry) bool { return slices.Contains(tuningOptions(), e.Path[len(e.Path)-1]) }

func tuningOptions() []string {
	return []string{"workers", "spin", "stack_size", "pin_memory", "streams", "synchronous"}
}
