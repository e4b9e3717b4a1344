//go:build !windows

package toolchain

import "strings"

// packagesPatterns are below the folder that has bin.
var packagesPatterns = []string{"lib/python*/site-packages"}

// suitsLinker reports whether a path survives the compiler's call of its linker, which goes through a shell unquoted.
func suitsLinker(path string) bool { return !strings.ContainsAny(path, " \t\n\"'`$&;|<>()[]{}*?\\#") }

// LinkerEnv returns the variables that put the compiler's temporary files into dir, if the linker can take its name.
func LinkerEnv(dir string) []string {
	if !suitsLinker(dir) {
		return nil
	}
	return []string{"TMPDIR=" + dir}
}

// CheckLinkerFolder is for Windows. Here the system's temporary folder has a plain name.
func CheckLinkerFolder(string) error { return nil }

// CompilerForAMD returns the program that compiles for AMD's GPUs.
func (t *Toolchain) CompilerForAMD() string { return t.Compiler }
