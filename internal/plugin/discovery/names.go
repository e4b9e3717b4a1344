package discovery

import (
	"runtime"
	"strings"
)

// programSuffix and librarySuffix end the names of this system's programs and shared libraries.
var programSuffix, librarySuffix = suffixesOn(runtime.GOOS)

func suffixesOn(system string) (program, library string) {
	switch system {
	case "windows":
		return ".exe", ".dll"
	case "darwin":
		return "", ".dylib"
	default:
		return "", ".so"
	}
}

// cutSuffix is [strings.CutSuffix], but for Windows, where the case of an extension does not count.
func cutSuffix(name, suffix string) (string, bool) {
	stem := len(name) - len(suffix)
	if runtime.GOOS == "windows" && stem >= 0 && strings.EqualFold(name[stem:], suffix) {
		return name[:stem], true
	}
	return strings.CutSuffix(name, suffix)
}

// BinaryName is what the plugin's program is called, without any extension.
func (k Key) BinaryName() string { return "ireerun-" + string(k.Kind) + "-" + k.Name }

// FileName returns the name of the file by which the plugin is found as a program.
func (k Key) FileName() string { return k.BinaryName() + programSuffix }

// keyOfProgram is the inverse of [Key.FileName].
func keyOfProgram(kind Kind, fileName string) (Key, bool) {
	name, hasPrefix := strings.CutPrefix(fileName, Key{Kind: kind}.BinaryName())
	name, hasSuffix := cutSuffix(name, programSuffix)
	return Key{kind, name}, hasPrefix && hasSuffix
}
