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
	"github.com/spf13/pflag"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// The limits on all the flag files of one command together.
const (
	maxFlagFiles     = 256
	maxFlagFileBytes = 64 << 20
)

// toleratesUnknownFlags marks a command whose stock tool passes over flags that it does not know.
const toleratesUnknownFlags = "tolerates-unknown-flags"

// pathFlags are those in whose values a backslash can only separate folders.
var pathFlags = []string{
	"module", "input", "output", "expected_output", "parameters", "writable_parameters", "flagfile", "executable_plugin",
}

// underscores lets --flag-name stand for --flag_name.
func underscores(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(strings.ReplaceAll(name, "-", "_"))
}

// prepareArgs turns a command line as the stock tools take it into one that cobra takes.
func (a *app) prepareArgs(root *cobra.Command, args []string) ([]string, error) {
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		return append(args[:1:1], withCommand(root, args[1:])...), nil
	}
	args = withCommand(root, args)
	command, _, err := root.Find(args)
	if err != nil || command.Flag("flagfile") == nil {
		return args, nil //nolint:nilerr // Cobra reports an unknown command, with suggestions.
	}
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	e := expander{command: command, bytesLeft: maxFlagFileBytes}
	for i := 0; i < len(args); i++ {
		name, value, hasValue := splitFlag(args[i])
		if args[i] == "--" {
			return append(e.args, args[i:]...), nil
		}
		if name == "" {
			e.args = append(e.args, args[i])
			continue
		}
		flag := command.Flag(name)
		if flag == nil && command.Annotations[toleratesUnknownFlags] != "" {
			a.notice(unknownFlag(command, name) + "; it is ignored, as the stock tool ignores it")
			continue
		}
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++
			if i == len(args) || strings.HasPrefix(args[i], "--") {
				return nil, invalid("--%s needs a value", name)
			}
			value = args[i]
		}
		if err := e.add(name, value); err != nil {
			return nil, err
		}
	}
	return e.args, nil
}

// withCommand puts "run" before a command line that has only flags or a module.
func withCommand(root *cobra.Command, args []string) []string {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := splitFlag(args[i])
		if flag := root.PersistentFlags().Lookup(name); flag != nil {
			if flag.NoOptDefVal == "" && !hasValue {
				i++
			}
			continue
		}
		isRunFlag := name != "" && name != "help" && name != "version"
		if isRunFlag || strings.HasSuffix(args[i], ".vmfb") {
			return append([]string{"run"}, args...)
		}
		break
	}
	return args
}

// splitFlag takes --name=value apart. The name is empty for any other word.
func splitFlag(arg string) (name, value string, hasValue bool) {
	rest, isFlag := strings.CutPrefix(strings.TrimSpace(arg), "--")
	if !isFlag {
		return "", "", false
	}
	name, value, hasValue = strings.Cut(rest, "=")
	return strings.TrimSpace(name), value, hasValue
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
		value = strings.ReplaceAll(value, `\`, "/")
	}
	return e.add(name, value)
}

func unknownFlag(command *cobra.Command, name string) string {
	var names []string
	for _, flags := range []*pflag.FlagSet{command.LocalFlags(), command.InheritedFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	}
	text := fmt.Sprintf("unknown flag --%.60s", name)
	for _, other := range command.Root().Commands() {
		if other.Flag(name) != nil && !other.Flag(name).Hidden {
			return fmt.Sprintf("%s (it belongs to %s)", text, other.CommandPath())
		}
	}
	if nearest := spell.Nearest(name, names); nearest != "" {
		return fmt.Sprintf("%s (did you mean --%s?)", text, nearest)
	}
	return fmt.Sprintf("%s (see %s --help)", text, command.CommandPath())
}

func explainFlagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		return invalid("%s", unknownFlag(command, unknown.GetSpecifiedName()))
	}
	return invalid("%w", err)
}

// choice is the value of a flag that takes one of a few words.
type choice struct {
	value   *string
	choices []string
}

func choiceVar(command *cobra.Command, value *string, name, initial, usage string, choices ...string) {
	*value = initial
	command.Flags().Var(choice{value, choices}, name, usage+" ("+strings.Join(choices, ", ")+")")
	completeWith(command, name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "word" }

func (c choice) Set(text string) error {
	if !slices.Contains(c.choices, text) {
		return errors.New(spell.Hint(text, c.choices))
	}
	*c.value = text
	return nil
}

func completeWith(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // The flag's name is misspelt in this package.
	}
}
