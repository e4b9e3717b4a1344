package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ireerun/ireerun/internal/status"
)

// The limits on all the flag files of one command together.
const (
	maxFlagFiles     = 256
	maxFlagFileBytes = 64 << 20
)

// pathFlags are those in whose values a backslash can only separate folders.
var pathFlags = []string{
	"module", "input", "output", "expected_output", "parameters", "writable_parameters", "flagfile", "executable_plugin",
}

// expander gathers the flags of a command line and of the flag files that it leads to.
type expander struct {
	command   *cobra.Command
	args      []string
	files     int
	bytesLeft int64
}

func (e *expander) add(name, value string) error {
	value = strings.TrimSpace(value)
	quoted := len(value) >= 2 && strings.ContainsRune(`"'`, rune(value[0])) && value[len(value)-1] == value[0]
	if quoted {
		value = value[1 : len(value)-1]
	}
	switch flag := e.command.Flag(name); {
	case isForCompiler(e.command, name):
		e.args = append(e.args, "--"+compilerFlag+"=--"+strings.TrimSuffix(name+"="+value, "="))
	case flag == nil:
		return invalid("%s", unknownFlag(e.command, name))
	case flag.Name == "flagfile":
		return e.addFile(value)
	case value == "" && flag.NoOptDefVal != "":
		e.args = append(e.args, "--"+name)
	default:
		e.args = append(e.args, "--"+name+"="+value)
	}
	return nil
}

func (e *expander) addFile(path string) error {
	e.files++
	if e.files > maxFlagFiles {
		return &placedError{invalid("more than %d flag files are named; does %s name itself?", maxFlagFiles, path)}
	}
	file, err := os.Open(path)
	if err != nil {
		return status.Errorf(status.NotFound, "--flagfile: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, utf.BOMOverride(transform.Nop)), e.bytesLeft+1))
	if err != nil {
		return invalid("--flagfile: %w", err)
	}
	e.bytesLeft -= int64(len(data))
	if e.bytesLeft < 0 {
		return invalid("the flag file %s is larger than %d MiB; give large inputs as files, with --input=@FILE",
			path, maxFlagFileBytes>>20)
	}
	return e.addLines(path, string(data))
}

// placedError is an error that already names its flag file.
type placedError struct{ error }

func (e *placedError) Unwrap() error { return e.error }

func (e *expander) addLines(path, text string) error {
	if strings.ContainsRune(text, 0) {
		return invalid("the flag file %s is not text in UTF-8, or in UTF-16 with a byte order mark", path)
	}
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		number++
		if err := e.addLine(strings.TrimSpace(line)); err != nil {
			if _, placed := errors.AsType[*placedError](err); placed {
				return err
			}
			return &placedError{fmt.Errorf("%s:%d: %w", path, number, err)}
		}
	}
	return nil
}

func (e *expander) addLine(line string) error {
	if line == "" || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//") {
		return nil
	}
	name, value, _ := splitFlag(line)
	if name == "" {
		return invalid("expected --flag=value or a # comment, found %.40q", line)
	}
	if space := strings.IndexFunc(name, unicode.IsSpace); space >= 0 { // --flag value
		name = name[:space]
		_, value, _ = strings.Cut(line[2:], name)
	}
	if slices.Contains(pathFlags, name) { // The file may come from Windows.
		value = strings.ReplaceAll(value, `\`, string(os.PathSeparator))
	}
	return e.add(name, value)
}
