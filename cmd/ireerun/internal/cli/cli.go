// Package cli is the ireerun command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/filename"
	"github.com/ireerun/ireerun/internal/status"
)

// stockTools maps the names of IREE's tools to the commands that stand in for them.
var stockTools = map[string]string{"iree-run-module": "run", "iree-benchmark-module": "benchmark", "iree-check-module": "check"}

// app is one invocation of the command.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// name is ireerun, or the stock tool that it was started as.
	name        string
	settings    settingsFlags
	protections protectionFlags
	// loaded is what sharedSettings has read.
	loaded *config.Settings
}

// exitStatus ends the command with that status, after the command has printed its own report.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Main runs the command line in args, which starts with the program's name, and returns the exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, name: "ireerun"}
	tool := strings.TrimSuffix(filename.Fold(filepath.Base(args[0])), ".exe")
	args = args[1:]
	if stockTools[tool] != "" {
		a.name = tool
		args = append([]string{stockTools[tool]}, args...)
	}
	ctx, stop := watchSignals()
	defer stop()

	root := a.rootCommand()
	args, err := a.prepareArgs(root, args)
	if err == nil {
		root.SetArgs(args)
		err = root.ExecuteContext(ctx)
	}
	if err == nil {
		return 0
	}
	exit, reported := errors.AsType[exitStatus](err)
	if isClosedPipe(err) && status.Of(err) == status.Unknown {
		return signalled + int(syscall.SIGPIPE) // The output's reader has gone, as `head` does.
	}
	if !reported {
		exit = 1
		fmt.Fprintf(stderr, "%s: %s\n", a.name, describe(err))
	}
	if cause, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
		return signalled + int(cause)
	}
	return int(exit)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ireerun",
		Short: "Run modules from the IREE compiler",
		Long: `ireerun runs ONNX and PyTorch models, and the .vmfb modules that the IREE compiler writes. Kernels run in
plugin processes, so a crash, a hang or a lack of memory ends in an error that names its cause.

With flags and no command it does "ireerun run".`,
		Example: `  ireerun model.onnx --input=@x.npy
  ireerun compile model.onnx -o model.vmfb
  ireerun --module=model.vmfb --input=@x.npy
  ireerun benchmark --module=model.vmfb --function=main --input=@x.npy
  ireerun inspect model.vmfb`,
		Version:          version(),
		PersistentPreRun: func(command *cobra.Command, _ []string) { a.noticeUnused(command) },
		SilenceErrors:    true,
		SilenceUsage:     true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("ireerun {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	a.settings.register(root.PersistentFlags())
	root.AddCommand(
		a.runCommand(),
		a.benchmarkCommand(),
		a.compileCommand(),
		a.checkCommand(),
		a.serveCommand(),
		a.inspectCommand(),
		a.devicesCommand(),
		a.configCommand(),
		a.conformanceCommand(),
		a.pythonHostCommand(),
	)
	for _, command := range root.Commands() {
		command.Version = root.Version
		if command.Flags().Lookup("device") != nil {
			completeWith(command, "device", a.completeDevices)
		}
	}
	root.SetGlobalNormalizationFunc(underscores)
	return root
}

func version() string {
	return fmt.Sprintf("%s for IREE compilers %s to %s (%s %s/%s)",
		release(), oldestRelease, newestRelease, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// release returns the version that the Go toolchain stamped on this build.
func release() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// The compiler releases whose modules run.
const oldestRelease, newestRelease = "3.1", "3.14"

// notice tells the user of something that does not stop the command.
func (a *app) notice(text string) { fmt.Fprintf(a.stderr, "%s: note: %s\n", a.name, text) }

// describe puts an error's code in front of it, unless core has.
func describe(err error) string {
	if _, hasCode := errors.AsType[*core.Error](err); hasCode || status.Of(err) == status.Unknown {
		return err.Error()
	}
	return status.Of(err).Error() + ": " + err.Error()
}

func invalid(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, format, args...)
}
