package config

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/internal/plugin/options"
	"github.com/ireerun/ireerun/internal/spell"
)

const (
	hexDigits = "0123456789abcdefABCDEF"
	// mostCPUs is the size of the kernel's cpu_set_t.
	mostCPUs = 1024
)

// reader turns an entry into the value of a field.
type reader[T any] = func(entry) (T, error)

// each reads a list. The result is never nil, since an empty list is a choice.
func each[T any](read reader[T]) reader[[]T] {
	return func(e entry) ([]T, error) {
		values := []T{}
		for _, item := range e.Items {
			e.Items = []string{item}
			value, err := read(e)
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
		return values, nil
	}
}

// scalarText spells a file's value as it would be typed, so that all sources are read in one way.
func scalarText(value any) (string, error) {
	switch value := value.(type) {
	case string:
		if strings.ContainsFunc(value, isControl) {
			return "", fmt.Errorf("%q holds a control character; %s", value, backslashHint)
		}
		if strings.ContainsRune(value, unicode.ReplacementChar) {
			return "", fmt.Errorf("%q is not valid text; save the file as UTF-8", value)
		}
		return value, nil
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	case bool, int, int64, uint64:
		return fmt.Sprint(value), nil
	case map[string]any, map[any]any, []any:
		return "", errors.New("a table or a list cannot stand here")
	}
	return "", errors.New("this is not text, a number, true or false; put it in quotes")
}

// isControl includes, on Windows, the separators that YAML makes of \L and \P, as in "C:\Program Files".
func isControl(r rune) bool {
	return unicode.IsControl(r) || runtime.GOOS == "windows" && unicode.In(r, unicode.Zl, unicode.Zp)
}

func readText(e entry) (string, error) { return strings.TrimSpace(e.String()), nil }
func readBool(e entry) (bool, error)   { return options.ParseBool(e.String()) }

func readName(e entry) (string, error) {
	name := strings.TrimSpace(e.String())
	return name, checkName(name)
}

func checkName(name string) error {
	isOdd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	}
	if name == "" || strings.ContainsFunc(name, isOdd) {
		return fmt.Errorf("%q is not a name; use letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

func readSize(e entry) (int64, error) {
	return aboveZero(options.ParseSize(e.String()))
}

func readDuration(e entry) (time.Duration, error) {
	return aboveZero(options.ParseDuration(e.String()))
}

func readCount(e entry) (int, error) {
	count, err := strconv.Atoi(strings.TrimSpace(e.String()))
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", e)
	}
	return aboveZero(count, nil)
}

// aboveZero refuses 0, which one reader would take for "none" and another for "no limit".
func aboveZero[T ~int | ~int64](value T, err error) (T, error) {
	if err == nil && value <= 0 {
		err = errors.New("this must be above 0; leave it out for the default")
	}
	return value, err
}

func readChoice(e entry, choices ...string) (string, error) {
	choice := strings.ToLower(strings.TrimSpace(e.String()))
	if !slices.Contains(choices, choice) {
		return "", fmt.Errorf("%q is not a choice; %s", e, spell.Hint(choice, choices))
	}
	return choice, nil
}

func readLevel(e entry) (hclog.Level, error) {
	level, err := readChoice(e, "trace", "debug", "info", "warn", "error", "off")
	return hclog.LevelFromString(level), err
}

func readIsolation(e entry) (string, error) { return readChoice(e, "process", "sandbox", "none") }

func readHash(e entry) (string, error) {
	hash := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(e.String())), "sha256:")
	if len(hash) != 64 || strings.Trim(hash, hexDigits) != "" {
		return "", fmt.Errorf("%q is not a SHA-256 hash; give the 64 hex digits that sha256sum prints", e)
	}
	return hash, nil
}

func readAddress(e entry) (string, error) {
	address := strings.TrimSpace(e.String())
	if _, _, err := net.SplitHostPort(address); err != nil && address != "" {
		return "", fmt.Errorf("%q is not an address; write it like 127.0.0.1:8000", e)
	}
	return address, nil
}

// readCPUs reads numbers and ranges, as taskset does.
func readCPUs(e entry) ([]int, error) {
	var chosen [mostCPUs]bool
	for item := range strings.SplitSeq(e.String(), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.Atoi(strings.TrimSpace(from))
		last, badLast := strconv.Atoi(strings.TrimSpace(to))
		if badFirst != nil || badLast != nil || first > last || last >= mostCPUs {
			return nil, fmt.Errorf("%q is not a CPU from 0 to %d or a range of them; write it like 0-3,6", item, mostCPUs-1)
		}
		for cpu := first; cpu <= last; cpu++ {
			chosen[cpu] = true
		}
	}
	var cpus []int
	for cpu, in := range chosen {
		if in {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// readParameters reads SCOPE=PATH or PATH, as --parameters does.
func readParameters(e entry) (Parameters, error) {
	scope, path, scoped := strings.Cut(e.String(), "=")
	if !scoped {
		path = scope
		scope = ""
	}
	e.Items = []string{path}
	path, err := readPath(e)
	return Parameters{Scope: strings.TrimSpace(scope), Path: path}, err
}

// readPath also takes a relative path that was written on Windows.
func readPath(e entry) (string, error) {
	path := strings.ReplaceAll(strings.TrimSpace(e.String()), `\`, "/")
	if path == "" {
		return "", errors.New(`the path is empty; write "." for the folder itself`)
	}
	if strings.HasPrefix(path[1:], ":/") && !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q is on a Windows drive, which this system does not have", e)
	}
	if e.Dir != "" && len(filepath.VolumeName(path)) == len("C:") && !filepath.IsAbs(path) { // TOML reads "C:\x64" as C:d.
		return "", fmt.Errorf("%q has no slash after its drive; %s", e, backslashHint)
	}
	return absolute(e.Dir, path)
}

func absolute(dir, path string) (string, error) {
	if rest, ok := strings.CutPrefix(filepath.ToSlash(path), "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return filepath.Abs(options.Join(dir, path))
}
