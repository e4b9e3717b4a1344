//go:build large && linux

package inference_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const deploy = "../../../../deploy/"

// container makes a root like the image's, and runs the arguments after the binary and the model in it, as the image's
// user and with no capabilities. Only /dev/shm can be written.
const container = `
root=$1 binary=$2 model=$3; shift 3
mount -t tmpfs none "$root"
mkdir -p "$root"/bin "$root"/proc "$root"/tmp "$root"/dev/shm "$root"/mnt/models
cp "$binary" "$root/bin/ireerun"
cp "$model" "$root/mnt/models"
for library in $(ldd "$binary" | grep -o '/[^ ]*'); do
  install -D "$library" "$root$library"
done
chmod -R a+rX "$root"
mknod -m 666 "$root/dev/null" c 1 3
mount -t proc none "$root/proc"
mount -t tmpfs -o noexec,mode=1777 none "$root/dev/shm"
mount -o remount,ro "$root"
exec env -i PATH=/bin "$(command -v chroot)" --userspec=65532:65532 --groups= "$root" "$@"
`

func imageCommand(t *testing.T) (command []string) {
	for _, match := range regexp.MustCompile(`(?m)^(?:ENTRYPOINT|CMD) (.*)`).FindAllSubmatch(must(os.ReadFile(deploy+"Dockerfile"))(t), -1) {
		var words []string
		if err := json.Unmarshal(match[1], &words); err != nil {
			t.Fatal(err)
		}
		command = append(command, words...)
	}
	return command
}

func kserveCommand(t *testing.T) []string {
	command := []string{"ireerun", "serve"}
	manifest := string(must(os.ReadFile(deploy + "kserve/serving-runtime.yaml"))(t))
	for _, match := range regexp.MustCompile(`(?m)^ +- (--.*)`).FindAllStringSubmatch(manifest, -1) {
		command = append(command, strings.ReplaceAll(match[1], "{{.Name}}", "lookup_far"))
	}
	return command
}

func TestDeployedCommandsAreSandboxedOnAReadOnlyRoot(t *testing.T) {
	binary := setting(t, "SERVE_BINARY")
	if output, err := exec.Command("unshare", "--mount", "true").CombinedOutput(); err != nil {
		t.Skipf("cannot make a mount namespace, which needs root: %v: %s", err, output)
	}
	for name, words := range map[string][]string{"image": imageCommand(t), "kserve": kserveCommand(t)} {
		t.Run(name, func(t *testing.T) {
			args := []string{"--mount", "sh", "-ec", container, "sh", t.TempDir(), binary, cases + "lookup_far.vmfb"}
			args = append(args, words...)
			args = append(args, "--http=127.0.0.1:0", "--grpc=127.0.0.1:0", "--log_level=error")
			p := launchCommand(t, exec.Command("unshare", args...))
			p.infer("lookup_far", lookup(0, far)).expect(500, "SIGSEGV")
			p.checkLookup(1)
			p.checkLookup(2)
			plugins := p.childIDs()
			if len(plugins) != 1 {
				t.Fatalf("the server's processes are %v", plugins)
			}
			if status := string(must(os.ReadFile("/proc/" + plugins[0] + "/status"))(t)); !containsAll(status, []string{"Seccomp:\t2", "Uid:\t65532"}) {
				t.Errorf("the plugin has:\n%s", status)
			}
		})
	}
}
