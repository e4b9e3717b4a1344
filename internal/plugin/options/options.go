// Package options reads settings as people type them, and checks a driver's against what it declares.
package options

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Resolve returns a value for every declared option, in the form that [hal.Options] reads. Relative paths start from dir.
func Resolve(driver hal.DriverInfo, given map[string]string, dir string) (hal.Options, error) {
	var names []string
	resolved := hal.Options{}
	for _, option := range driver.Options {
		names = append(names, option.Name)
		text, ok := given[option.Name]
		if !ok {
			text = option.Default
			if text == "" {
				continue
			}
		}
		value, err := normalize(option.Kind, text, dir)
		if err != nil {
			return nil, status.Errorf(status.InvalidArgument, "option %s of driver %s: %w", option.Name, driver.Name, err)
		}
		resolved[option.Name] = value
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			return nil, status.Errorf(status.InvalidArgument, "driver %s has no option %q; %s",
				driver.Name, name, spell.Hint(name, names))
		}
	}
	return resolved, nil
}

func normalize(kind hal.OptionKind, text, dir string) (string, error) {
	switch kind {
	case hal.IntegerOption:
		value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return "", fmt.Errorf("%q is not a whole number", text)
		}
		return strconv.FormatInt(value, 10), nil
	case hal.SizeOption:
		value, err := ParseSize(text)
		return strconv.FormatInt(value, 10), err
	case hal.DurationOption:
		value, err := ParseDuration(text)
		return strconv.FormatInt(int64(value), 10), err
	case hal.BoolOption:
		value, err := ParseBool(text)
		return strconv.FormatBool(value), err
	case hal.PathsOption:
		return listFrom(dir, text), nil
	}
	return text, nil // Also for a kind from a later SDK, whose driver must then check it.
}

// ParseSize reads a number of bytes: 4096, 64MiB, 1.5 GB. KB, MB and GB are powers of 1000.
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err == nil && hasDecimalComma(text) {
		err = errors.ErrUnsupported
	}
	if err != nil || size > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size; write it like 64MiB, 1.5GB or 4096", text)
	}
	return int64(size), nil
}

// hasDecimalComma spots "1,5GB", which the library would read as 15 GB.
func hasDecimalComma(text string) bool {
	for _, group := range strings.Split(text, ",")[1:] {
		if len(group)-len(strings.TrimLeft(group, "0123456789")) != 3 {
			return true
		}
	}
	return false
}

// ParseDuration reads a time such as 2s, 1m30s, 500 ms or 5 minutes. Only 0 may go without a unit.
func ParseDuration(text string) (time.Duration, error) {
	compact := strings.NewReplacer(
		" ", "", "milliseconds", "ms", "millisecond", "ms", "microseconds", "us", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h",
	).Replace(strings.ToLower(strings.TrimSpace(text)))
	duration, err := time.ParseDuration(compact)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration; write it with a unit, like 2s, 500ms or 1m30s", text)
	}
	return duration, nil
}

// ParseBool reads true, yes, on or 1, and their opposites, in any case.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}
