package cli

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
	"github.com/ireerun/ireerun/config"
)

// modelControl is the one switch among the settings.
const modelControl = "model_control"

// serveSettings are the flags that set the key of the same name under [serve].
var serveSettings = [...]struct{ name, usage string }{
	{"model_dir", "serve each NAME.vmfb or model file, and each folder NAME or NAME/VERSION that holds one, in this `folder`"},
	{"poll_interval", "look for new and changed models after each such `time`" + pollHelp},
	{modelControl, "let clients load and unload the models of --model_dir"},
	{"http", "the `address` for REST and metrics; empty for none (default 127.0.0.1:8000)"},
	{"grpc", "the `address` for gRPC; empty for none (default 127.0.0.1:8001)"},
	{"tls_cert", "use TLS with the PEM certificate in this `file`"},
	{"tls_key", "the `file` with the certificate's key"},
	{"token_file", "require the bearer token that is in this `file`"},
	{"queue_depth", "the `number` of requests that may wait for each model (default 128)"},
	{"max_request_size", "the greatest `size` of a request (default 64MiB)"},
	{"max_request_memory", "the greatest `size` of all requests and responses together (default 256MiB)"},
	{"request_timeout", "the longest `time` that a request may take (default 60s)"},
	{"client_timeout", "the `time` that a client has to send or read each 256 KiB (default 5s)"},
	{"drain_timeout", "the `time` that requests under way get after " + stopSignal + " (default 25s)"},
}

func (a *app) serveCommand() *cobra.Command {
	var models catalog.Flags
	var parameters []string
	var compiling modelFlags
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve models over the Open Inference Protocol (KServe v2)",
		Long: `Serve models over REST and gRPC, to the clients of KServe and Triton. Each model runs in plugin processes of
its own, and a request that crashes one fails alone. ` + rescanHelp + `
` + stopSignal + ` lets the requests under way finish.

--function, --parameters, --device, --instances and --shape apply to every model of --model and --model_dir.
To set up one model, use a [models.NAME] table in the configuration, or --set=models.NAME.KEY=VALUE.`,
		Example: `  ireerun serve --model=minilm=module.vmfb
  ireerun serve --model_dir=models --http=:8000 --grpc=:8001 --token_file=token
  ireerun serve --model_dir=models --poll_interval=5s --set=models.resnet.max_batch_size=16`,
		RunE: func(command *cobra.Command, args []string) error {
			if models.Instances <= 0 && command.Flags().Changed("instances") {
				return invalid("--instances must be above 0")
			}
			models.Models = append(models.Models, args...)
			for _, value := range parameters {
				scope, path := splitScope(value)
				models.Parameters = append(models.Parameters, config.Parameters{Scope: scope, Path: path})
			}
			models.Shapes = compiling.shapes
			models.CompileFlags = compiling.passed
			models.Recipe = compiling.recipe
			return a.serve(command, models, &compiling)
		},
		ValidArgsFunction: completeModules,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&models.Models, "model", nil,
		"a .vmfb, a model to compile, or a folder with one and its weights, as `[name=]path`; may be repeated")
	flags.StringVar(&models.Function, "function", "", "the `name` of the function to call (default main, or the only one)")
	flags.StringArrayVar(&parameters, "parameters", nil,
		"weights in an .irpa, .safetensors or .gguf file or an index of shards, as `[scope=]file`; may be repeated")
	flags.StringArrayVar(&models.Devices, "device", nil,
		"a configured `device`, a driver or a URI such as hip://1; may be repeated (default local-task)")
	flags.IntVar(&models.Instances, "instances", 0, "the `number` of requests that a model runs side by side (default 1)")
	a.protections.register(command)
	compiling.register(command)
	for _, setting := range serveSettings {
		if setting.name == modelControl {
			flags.Bool(setting.name, false, setting.usage)
		} else {
			flags.String(setting.name, "", setting.usage)
		}
	}
	return command
}

func (a *app) serve(command *cobra.Command, flags catalog.Flags, compiling *modelFlags) error {
	var overrides []config.Value
	for _, setting := range serveSettings {
		if flag := command.Flag(setting.name); flag.Changed {
			overrides = append(overrides, config.Value{
				Key:    "serve." + setting.name,
				Value:  flag.Value.String(),
				Source: "--" + setting.name,
			})
		}
	}
	// A signal that comes while the models first load is kept, and does not end the process.
	rescans := make(chan os.Signal, 1)
	signal.Notify(rescans, syscall.SIGHUP)
	defer signal.Stop(rescans)
	source := &modelSource{app: a, overrides: overrides, flags: flags, compiling: compiling}
	if err := source.Reread(); err != nil {
		return err
	}
	settings := source.settings.Load()
	if !source.mayCompile() {
		a.noticeIdle(compiling)
	}
	server, err := inference.Listen(inference.Options{
		Serve:   settings.Serve,
		Source:  source,
		Rescans: rescans,
		Version: release(),
		Logger:  settings.Logger,
	})
	if err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // It has no SIGHUP.
		defer watchFile(settings.File, settings.Serve.PollInterval, rescans)()
	}
	if address := server.HTTPAddress(); address != "" {
		fmt.Fprintln(a.stdout, "http:", address)
	}
	if address := server.GRPCAddress(); address != "" {
		fmt.Fprintln(a.stdout, "grpc:", address)
	}
	return server.Run(command.Context(), func() { fmt.Fprintln(a.stdout, "ready:", strings.Join(server.Names(), " ")) })
}
