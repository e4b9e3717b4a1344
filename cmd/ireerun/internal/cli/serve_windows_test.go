package cli

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/text/encoding/unicode"
)

// awaitAnswer asks a model until its answer holds the text.
func awaitAnswer(t *testing.T, address, model, text string) {
	t.Helper()
	const inputs = `{"inputs":[{"name":"input0","datatype":"FP32","shape":[4],"data":[1,2,3,4]}]}`
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		request := must(http.NewRequest(http.MethodPost, "http://"+address+"/v2/models/"+model+"/infer", strings.NewReader(inputs)))
		request.Header.Set("Authorization", "Bearer secret")
		response := must(http.DefaultClient.Do(request))
		body := string(must(io.ReadAll(response.Body)))
		response.Body.Close()
		if strings.Contains(body, text) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s answers %s, want %s", model, body, text)
		}
	}
}

func TestServingFromStartToCtrlC(t *testing.T) {
	folder := oddFolder(t, "double4.vmfb")
	settings := folder + `\réglages.toml`
	token := folder + `\token.txt`
	writeFlags(t, settings, "")
	writeFlags(t, token, must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("secret\r\n")))
	server := startChild(t, "serve", "--model_dir="+folder, "--config="+settings, "--token_file="+token,
		"--poll_interval=20ms", "--http=127.0.0.1:0", "--grpc=")
	address := server.awaitLine("http: ")
	server.awaitLine("ready: double4")
	awaitAnswer(t, address, "double4", `"data":[2,4,6,8]`)

	second := startChild(t, "serve", "--model_dir="+folder, "--http="+address, "--grpc=")
	second.expectExit(1, "the address is already in use")

	writeFlags(t, settings, `models.added.path = '`+folder+`\double4.vmfb'`)
	awaitAnswer(t, address, "added", `"data":[2,4,6,8]`)

	// This is how a file that is mapped must be replaced.
	check(os.Rename(folder+`\double4.vmfb`, folder+`\double4.old`))
	check(os.WriteFile(folder+`\double4.vmfb`, must(os.ReadFile(cases+"lookup_far.vmfb")), 0o600))
	awaitAnswer(t, address, "double4", "INT32")

	server.press(windows.CTRL_C_EVENT)
	server.expectExit(0, "")
}
