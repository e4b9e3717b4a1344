package config

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/knadh/koanf/parsers/json"
	"github.com/knadh/koanf/parsers/toml/v2"
	"github.com/knadh/koanf/parsers/yaml"
	"github.com/knadh/koanf/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ireerun/ireerun/internal/status"
)

const (
	fileVariable  = "IREERUN_CONFIG"
	largestFile   = 256 << 10
	backslashHint = `write a path with forward slashes, since a backslash in double quotes starts an escape`
)

// file is the configuration file. Its path is absolute, or empty if there is none.
type file struct {
	path string
	// untrusted is true for a file that was only found in the working folder.
	untrusted bool
}

func findFile(named string) (file, error) {
	named = cmp.Or(named, os.Getenv(fileVariable))
	if named != "" {
		path, err := absolute("", named)
		return file{path: path}, err
	}
	if path, err := findStem("ireerun"); path != "" || err != nil {
		return file{path: path, untrusted: true}, err
	}
	if folder, _ := os.UserConfigDir(); filepath.IsAbs(folder) { // A relative HOME would lead into the working folder.
		path, err := findStem(filepath.Join(folder, "ireerun", "config"))
		return file{path: path}, err
	}
	return file{}, nil
}

// findStem returns the one regular file that is stem with a known extension. Opening a pipe could block for ever.
func findStem(stem string) (string, error) {
	var found []string
	for _, extension := range []string{".toml", ".yaml", ".yml", ".json"} {
		if info, err := os.Stat(stem + extension); err == nil && info.Mode().IsRegular() {
			found = append(found, stem+extension)
		}
	}
	switch len(found) {
	case 0:
		return "", nil
	case 1:
		return filepath.Abs(found[0])
	}
	return "", status.Errorf(status.InvalidArgument, "found both %s and %s; remove one, or choose with --config", found[0], found[1])
}

func (l *layers) addFile(f file) error {
	if f.path == "" {
		return nil
	}
	data, err := readFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return status.Errorf(status.NotFound, "there is no config file %s", f.path)
	} else if err != nil {
		return status.Errorf(status.InvalidArgument, "config file: %w", err)
	}
	tree, err := parse(filepath.Ext(f.path), data)
	if err != nil {
		return status.Errorf(status.InvalidArgument, "%s: %s", f.path, printable(strings.Join(strings.Fields(err.Error()), " ")))
	}
	w := walker{keys: l.keys, file: f}
	if err := w.table(nil, tree); err != nil {
		return err
	}
	return l.add(w.entries)
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(unicode.UTF8.NewDecoder())), largestFile+1))
	if len(data) > largestFile {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", path, largestFile>>10)
	}
	return data, err
}

func parse(extension string, data []byte) (map[string]any, error) {
	var parser koanf.Parser
	switch strings.ToLower(extension) {
	case ".toml", "":
		parser = toml.Parser()
	case ".yaml", ".yml":
		parser = yaml.Parser()
	case ".json":
		parser = json.Parser()
	default:
		return nil, fmt.Errorf("the extension %s does not tell the format; use .toml, .yaml, .yml or .json", extension)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it holds zero bytes; save it as UTF-8 text")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	tree, err := parser.Unmarshal(data)
	if err != nil {
		return nil, explainSyntax(err, data)
	}
	return tree, nil
}

// explainSyntax adds the line, where the parser's message lacks it, and the usual causes.
func explainSyntax(err error, data []byte) error {
	var inTOML interface{ Position() (line, column int) }
	var inJSON *stdjson.SyntaxError
	var notObject *stdjson.UnmarshalTypeError
	switch {
	case errors.As(err, &inTOML):
		line, _ := inTOML.Position()
		err = fmt.Errorf("line %d: %w", line, err)
	case errors.As(err, &inJSON):
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(data[:max(inJSON.Offset-1, 0)], []byte("\n")), err)
	case errors.As(err, &notObject):
		return fmt.Errorf("a JSON %s cannot stand here; the file must hold one object", notObject.Value)
	}
	text := err.Error()
	aboutEscape := strings.Contains(text, "escape") || strings.Contains(text, "hex") || strings.Contains(text, "unicode")
	switch {
	case aboutEscape && bytes.ContainsRune(data, '\\'):
		return fmt.Errorf("%w; %s", err, backslashHint)
	case strings.HasPrefix(text, "yaml:") && bytes.Contains(data, []byte("\n\t")):
		return fmt.Errorf("%w; indent YAML with spaces, not tabs", err)
	case bytes.ContainsAny(data, "“”‘’\u00a0"):
		return fmt.Errorf("%w; replace curly quotes and no-break spaces with plain ones", err)
	}
	return err
}
