package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/sdk/conformance"
)

func (a *app) conformanceCommand() *cobra.Command {
	var device string
	var kernels []string
	var asJSON bool
	command := &cobra.Command{
		Use:   "conformance",
		Short: "Check that a driver keeps its contract",
		Long: `Run the conformance suite on a device. Each failure names the contract that was broken, and each skip
its reason. If no kernel was run, or a quarter of the checks were skipped, the last line starts with INCOMPLETE.
One check makes a kernel fault, which may end the plugin's process.`,
		Example: `  ireerun conformance --device=local-task
  ireerun conformance --device=npu --kernels=npu-binary=kernels.bin`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			target, err := a.conformanceTarget(device, kernels)
			if err != nil {
				return err
			}
			results := []conformance.Result{}
			counts := map[conformance.Outcome]int{}
			err = conformance.Run(command.Context(), target, func(result conformance.Result) {
				results = append(results, result)
				counts[result.Outcome]++
				if !asJSON {
					a.printResult(result)
				}
			})
			if len(results) == 0 {
				return err
			}
			summary := a.stdout
			if asJSON {
				err = cmp.Or(writeJSON(a.stdout, results), err)
				summary = a.stderr
			} else {
				fmt.Fprintf(a.stdout, "%d passed, %d failed, %d skipped\n",
					counts[conformance.Passed], counts[conformance.Failed], counts[conformance.Skipped])
			}
			if gaps := describeGaps(results); gaps != "" {
				fmt.Fprintln(summary, printable(gaps))
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&device, "device", "", "a configured `device`, a driver or a URI (default the configured one, or local-task)")
	flags.StringArrayVar(&kernels, "kernels", nil,
		"the suite's kernels in a format of the driver's own, as `format=file`; may be repeated")
	a.protections.register(command)
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a *app) conformanceTarget(device string, kernels []string) (target conformance.Target, err error) {
	target.Kernels = map[string][]byte{}
	for _, value := range kernels {
		format, path, ok := strings.Cut(value, "=")
		if !ok {
			return target, invalid("--kernels=%s: write the executable format first, as in --kernels=FORMAT=%[1]s", value)
		}
		target.Kernels[format], err = os.ReadFile(path)
		if err != nil {
			return target, invalid("--kernels: %w", err)
		}
	}
	var devices []string
	if device != "" {
		devices = append(devices, device)
	}
	target.Config, err = a.runtimeConfig(devices...)
	if err == nil && target.Config.Logger.GetLevel() == hclog.Warn {
		target.Config.Logger.SetLevel(hclog.Error) // The suite loses the device on purpose.
	}
	return target, err
}

func (a *app) printResult(result conformance.Result) {
	fmt.Fprintf(a.stdout, "%-8s %s\n", result.Outcome, result.Name)
	if result.Outcome == conformance.Failed {
		printSection(a.stdout, "  contract", []string{result.Contract})
	}
	if result.Detail != "" {
		printSection(a.stdout, "  because", strings.Split(result.Detail, "\n"))
	}
}
