package inference_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/config"
)

// folder is a model folder and a configuration file, as the command would read them.
type folder struct {
	t        *testing.T
	root     string
	settings atomic.Pointer[config.Settings]
	signals  chan os.Signal
	// untilRefusal counts down the readings of the settings, up to one that fails and is reported to refused.
	untilRefusal atomic.Int32
	refused      chan struct{}
}

func newFolder(t *testing.T, settings string) *folder {
	f := &folder{t: t, root: t.TempDir(), signals: make(chan os.Signal), refused: make(chan struct{})}
	f.configure(settings)
	writeFile(t, f.path(".keep"), nil)
	return f
}

func (f *folder) path(name string) string { return filepath.Join(f.root, "models", name) }

func (f *folder) configure(settings string) {
	writeFile(f.t, f.root+"/c.toml", []byte("serve.model_dir = 'models'\ndefault_device = 'local-sync'\n"+settings))
}

func (f *folder) Reread() error {
	if f.untilRefusal.Add(-1) == 0 {
		f.refused <- struct{}{}
		return errors.New("this signal only shows that the last one is done")
	}
	settings, err := config.Load(config.Sources{File: f.root + "/c.toml"})
	if err == nil {
		f.settings.Store(settings)
	}
	return err
}

func (f *folder) Scan() ([]catalog.Entry, error) {
	return catalog.Scan(f.settings.Load(), catalog.Flags{})
}

func (f *folder) options() *setup {
	if err := f.Reread(); err != nil {
		f.t.Fatal(err)
	}
	o := options()
	serve := f.settings.Load().Serve
	o.Source = f
	o.Rescans = f.signals
	o.ModelDir = serve.ModelDir
	o.ModelControl = serve.ModelControl
	o.PollInterval = serve.PollInterval
	return o
}

// rescan returns when one is done.
func (f *folder) rescan() {
	f.untilRefusal.Store(2)
	f.signals <- syscall.SIGHUP
	f.signals <- syscall.SIGHUP
	<-f.refused
}

func (f *folder) copyIn(name, from string) {
	writeFile(f.t, f.path(name), must(os.ReadFile(from))(f.t))
}

func (f *folder) remove(name string) {
	// Windows refuses while a poll is reading the folder.
	eventually(f.t, name+" is removed", func() bool { return os.RemoveAll(f.path(name)) == nil })
}

func biasFile(bias int) []byte {
	header := fmt.Sprintf("%-120s", `{"bias":{"dtype":"F32","shape":[4],"data_offsets":[0,16]}}`)
	file := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	return append(file, rawOf([]float32{float32(bias), 0, 0, 0})...)
}

// addVersion writes a model whose answer to fourFloats begins with one more than its version.
func (f *folder) addVersion(name string, version int) {
	f.copyIn(fmt.Sprintf("%s/%d/model.vmfb", name, version), cases+"missing_parameters.vmfb")
	writeFile(f.t, f.path(fmt.Sprintf("%s/%d/net.safetensors", name, version)), biasFile(version))
}

func (c *client) expectVersion(path string, version int) {
	c.t.Helper()
	c.infer(path, fourFloats).expect(200, fmt.Sprintf(`"model_version":"%d"`, version), fmt.Sprintf("[%d,2,3,4]", version+1))
}

func (c *client) post(path, body string, headers ...string) reply {
	return c.do(c.t.Context(), http.MethodPost, path, strings.NewReader(body), headers...)
}

// awaitIndex waits for the repository's index to be like "m/1 READY, m/2 LOADING", and returns its reasons.
func (c *client) awaitIndex(want string) (reasons string) {
	c.t.Helper()
	eventually(c.t, "the index is "+want, func() bool {
		var index []struct{ Name, Version, State, Reason string }
		if err := json.Unmarshal([]byte(c.post("/v2/repository/index", "").body), &index); err != nil {
			c.t.Fatal(err)
		}
		var got []string
		reasons = ""
		for _, line := range index {
			got = append(got, line.Name+"/"+line.Version+" "+line.State)
			reasons += line.Reason + "\n"
		}
		return strings.Join(got, ", ") == want
	})
	return reasons
}

// loadWithVersions sends requests until the result is called, and checks that each answer is that of the version it names.
func (c *client) loadWithVersions(name string, clients int) (stop func() (answers int64)) {
	var done atomic.Bool
	var count atomic.Int64
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for latest := 0; !done.Load() && !c.t.Failed(); count.Add(1) {
				var version int
				r := c.infer(name, fourFloats).expect(200)
				_, _ = fmt.Sscanf(r.body, `{"model_name":"`+name+`","model_version":"%d"`, &version)
				r.expect(200, fmt.Sprintf("[%d,2,3,4]", version+1))
				if version < latest {
					c.t.Errorf("version %d answered after version %d", version, latest)
				}
				latest = version
			}
		})
	}
	return func() int64 {
		done.Store(true)
		group.Wait()
		return count.Load()
	}
}

func TestRolloutsLoseNoRequestAndMixNoVersions(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "")
	f.addVersion("m", 1)
	c := start(t, f.options())
	const memory = `ireerun_device_memory_bytes{model="m",device="local-sync"}`
	before := c.metric(memory)
	stop := c.loadWithVersions("m", 4)
	for version := 2; version <= 11; version++ {
		f.addVersion("m", version)
		f.remove(fmt.Sprint("m/", version-1))
		f.rescan()
		c.expectVersion("m", version)
		c.get("/v2/health/ready").expect(200)
	}
	answers := stop()
	c.awaitIndex("m/11 READY")
	c.awaitMetric(`ireerun_model_instances{model="m"}`, 1)
	c.awaitMetric(memory, before)
	c.awaitMetric(`ireerun_requests_total{model="m",protocol="http",outcome="ok"}`, float64(answers+10))
	c.awaitMetric(`ireerun_model_version{model="m",version="11",state="READY"}`, 1)
}

func TestAVersionThatDoesNotLoadLeavesTheOldOneServing(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "")
	f.addVersion("m", 1)
	c := start(t, f.options())
	module, weights := must(os.ReadFile(cases+"missing_parameters.vmfb"))(t), biasFile(2)
	for _, step := range []struct {
		file string
		data []byte
		why  string
	}{
		{".partial", nil, "holds no .vmfb, .onnx"},
		{"model.vmfb", module[:len(module)/2], "model.vmfb"},
		{"model.vmfb", module, "bias"},
		{"net.safetensors", weights[:len(weights)-1], "net.safetensors"},
	} {
		writeFile(t, f.path("m/2/"+step.file), step.data)
		f.rescan()
		if reasons := c.awaitIndex("m/1 READY, m/2 UNAVAILABLE"); !strings.Contains(reasons, step.why) {
			t.Errorf("got %q, want %q", reasons, step.why)
		}
		c.expectVersion("m", 1)
	}
	start(t, f.options()).expectVersion("m", 1) // So does a server that starts now.
}

func TestAHalfCopiedVersionDoesNotBringBackAnOlderOne(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "")
	f.addVersion("m", 1)
	f.addVersion("m", 2)
	c := start(t, f.options())
	f.remove("m/2")
	writeFile(t, f.path("m/4/model.vmfb"), []byte("half"))
	f.rescan()
	c.expectVersion("m", 2)
	f.addVersion("m", 3)
	f.rescan()
	c.expectVersion("m", 3)
	f.configure("models.m.versions = [1]")
	f.rescan()
	c.expectVersion("m", 1)
}

func TestAVersionThatTheSettingsLeaveOutDoesNotEndAStandIn(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "models.m.versions = [1, 2, 4]\nmodels.m.keep_versions = 1")
	for _, number := range []int{1, 2, 3} {
		f.addVersion("m", number)
	}
	c := start(t, f.options())
	f.remove("m/2")
	writeFile(t, f.path("m/4/model.vmfb"), []byte("half"))
	f.rescan()
	c.expectVersion("m", 2)
}

func TestAVersionThatRunsOutOfMemoryOnAnAnsweredRequestDoesNotTakeOver(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "")
	f.copyIn("m.vmfb", cases+"oom_result.vmfb")
	c := start(t, f.options())
	c.infer("m", threeMegabytes).expect(200)
	f.configure("devices.small = {driver = 'local-sync', memory_limit = '1MiB'}\nmodels.m.device = 'small'")
	f.rescan()
	if reasons := c.awaitIndex("m/1 READY"); !containsAll(reasons, []string{"out of memory", "beside the versions that are loaded"}) {
		t.Errorf("got %q", reasons)
	}
	c.infer("m", threeMegabytes).expect(200)
}

func TestTheFolderIsFollowed(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "serve.poll_interval = '20ms'")
	c := start(t, f.options())
	f.addVersion("m", 1)
	f.copyIn("flat.vmfb", cases+"double4.vmfb")
	c.awaitIndex("flat/1 READY, m/1 READY")
	f.addVersion("m", 2)
	c.awaitIndex("flat/1 READY, m/1 UNAVAILABLE, m/2 READY")
	c.infer("m/versions/1", fourFloats).expect(404, "only version is 2")

	writeFile(t, f.path("m/2/net.safetensors"), nil)
	eventually(t, "the damage is noticed", func() bool {
		return strings.Contains(c.awaitIndex("flat/1 READY, m/1 UNAVAILABLE, m/2 READY"), "served as it was before")
	})
	c.expectVersion("m", 2)
	f.remove("m/2")
	c.awaitIndex("flat/1 READY, m/1 READY")
	c.expectVersion("m", 1)

	f.copyIn("flat.vmfb", cases+"lookup_far.vmfb")
	eventually(t, "the new file is served", func() bool { return c.infer("flat", lookup(0, 3)).status == 200 })
	f.remove("m/1")
	f.remove("flat.vmfb")
	c.awaitIndex("m/1 READY") // Its folder is still there.
	c.infer("flat", fourFloats).expect(404)
	c.expectVersion("m", 1)
}

func TestPoliciesAndOtherSettingsAreReadAgain(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "models.m.keep_versions = 2")
	for version := 1; version <= 3; version++ {
		f.addVersion("m", version)
	}
	c := start(t, f.options())
	c.get("/v2/models/m").expect(200, `"versions":["2","3"]`)
	c.expectVersion("m", 3)
	c.expectVersion("m/versions/2", 2)
	c.get("/v2/models/m/versions/1/ready").expect(404, "its versions are 3, 2")

	f.configure("models.m.versions = [1, 2]")
	f.rescan()
	c.awaitIndex("m/1 READY, m/2 READY, m/3 UNAVAILABLE")
	c.expectVersion("m", 2)
	c.get("/v2/models/m/config").expect(200, `"version_policy":{"specific":{"versions":[1,2]}}`)
	c.awaitMetric(`ireerun_model_loads_total{model="m",outcome="ok"}`, 3)
	var ready pb.Answer
	if err := c.rpc.Invoke(t.Context(), service+"ModelReady", &pb.ModelName{Name: "m", Version: "3"}, &ready); err != nil || ready.Yes {
		t.Errorf("a version that has left is ready: %v, %v", ready.Yes, err)
	}

	for _, broken := range []string{"models.m.versions = [", "models.m.versions = [9]", "models.m.function = 'none'"} {
		f.configure(broken)
		f.rescan()
		c.expectVersion("m", 2)
	}
	f.configure("models.m = {keep_versions = 'all', instances = 2}")
	f.rescan()
	c.awaitMetric(`ireerun_model_instances{model="m"}`, 6)
}

func TestAVersionThatCrashesOnAnAnsweredRequestDoesNotTakeOver(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "models.m.function = 'doubles'")
	f.copyIn("m.vmfb", rows)
	c := start(t, f.options())
	c.infer("m", squaresRequest([]int{far})).expect(200)
	f.configure("models.m.function = 'squares'")
	f.rescan()
	if reasons := c.awaitIndex("m/1 READY"); !containsAll(reasons, []string{"SIGSEGV", "warm_up = false"}) {
		t.Errorf("got %q", reasons)
	}
	c.infer("m", squaresRequest([]int{3})).expect(200, "[6]")
	f.configure("models.m = {function = 'squares', warm_up = false}")
	f.rescan()
	c.infer("m", squaresRequest([]int{3})).expect(200, "[9]")
}

func TestAModelThatCannotTakeZerosIsStillRolledOut(t *testing.T) {
	t.Parallel()
	doubling(t, time.Second, func(limit time.Duration) bool {
		f := newFolder(t, "serve.model_control = true")
		o := f.options()
		o.RequestTimeout = limit // It also ends the call with zeros.
		c := start(t, o)
		f.copyIn("m.vmfb", cases+collatz+".vmfb")
		f.rescan()
		r := c.infer("m", shortKernel)
		if r.status == http.StatusGatewayTimeout {
			return false
		}
		r.expect(200, "[8]")
		if c.metric(`ireerun_device_restarts_total{model="m",device="local-sync"}`) > 0 {
			t.Error("the version took over with the call with zeros still running")
		}
		return true
	})
}

func TestASequenceStaysWithItsVersion(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "serve.model_control = true")
	f.copyIn("m/1/model.vmfb", tally().Path)
	c := start(t, f.options())
	c.infer("m", step("1", "start")).expect(200, "[103]")
	c.infer("m", step("2", "start")).expect(200, "[103]")
	f.copyIn("m/2/model.vmfb", tally().Path)
	f.rescan()
	c.awaitIndex("m/1 UNLOADING, m/2 READY")
	c.infer("m", lookup(0, 3)).expect(200, `"model_version":"2"`, "[103]") // Warming up has left nothing.
	c.infer("m", step("2", "start")).expect(200, `"model_version":"2"`, "[103]")
	c.infer("m/versions/1", step("3", "start")).expect(404)
	c.infer("m/versions/1", step("1")).expect(200, `"model_version":"1"`, "[106]")
	c.infer("m", step("1", "end")).expect(200, `"model_version":"1"`, "[109]")
	c.awaitIndex("m/1 UNAVAILABLE, m/2 READY")

	c.post("/v2/repository/models/m/unload", "").expect(200)
	c.post("/v2/repository/models/m/load", "").expect(200)
	c.infer("m", step("2")).expect(409, "the model was unloaded")
}

func TestLoadAndUnload(t *testing.T) {
	t.Parallel()
	outside := must(filepath.Abs(cases + "double4.vmfb"))(t)
	f := newFolder(t, "serve.model_control = true\nmodels.outside.path = '"+outside+"'")
	f.addVersion("m", 1)
	c := start(t, f.options())
	const m = "/v2/repository/models/m/"
	c.post(m+"unload", `{"parameters":{"unload_dependents":false}}`).expect(200)
	c.awaitMetric(`ireerun_model_instances{model="m"}`, 0)
	f.remove("m")
	f.rescan()
	f.addVersion("m", 1)
	f.addVersion("m", 2)
	f.addVersion("new", 1)
	c.post("/v2/repository/index", `{"ready":true}`).expect(200, `[{"name":"outside","reason":"","state":"READY","version":"1"}]`)
	c.awaitIndex("m/1 UNAVAILABLE, m/2 UNAVAILABLE, new/1 UNAVAILABLE, outside/1 READY")
	f.rescan()
	c.infer("m", fourFloats).expect(404, "not loaded")
	c.get("/v2/health/ready").expect(200)

	control := func(method, name string) error {
		return c.rpc.Invoke(t.Context(), service+"RepositoryModel"+method, &pb.ControlRequest{ModelName: name}, new(emptypb.Empty))
	}
	expectCode(t, control("Load", "m"), codes.OK)
	c.expectVersion("m", 2)
	writeFile(t, f.path("m/3/model.vmfb"), []byte("no module"))
	c.post(m+"load", "{}").expect(422, "version 3")
	c.expectVersion("m", 2)

	f.copyIn("../secret.vmfb", outside)
	for _, name := range []string{"outside", "../secret", outside, "m/2", "", "."} {
		expectCode(t, control("Load", name), codes.NotFound, "the model_dir has no model")
		expectCode(t, control("Unload", name), codes.NotFound, "the model_dir has no model")
	}
	c.post(m+"load", `{"parameters":{"config":"{}"}}`).expect(501, `"config"`)
	c.post(m+"load", `{"parameters":{"file:1/model.onnx":"`+strings.Repeat("A", 100<<10)+`"}}`).expect(413, "files cannot be sent")
	c.post(m+"unload", "[").expect(400)
	c.post(m+"unload", "", "Sec-Fetch-Site", "cross-site").expect(403)
	c.expectVersion("m", 2)
}

func TestLoadAndUnloadAreOffUnlessAskedForAndNeedTheToken(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "")
	f.addVersion("m", 1)
	o := f.options()
	o.TokenFile = writeFile(t, f.root+"/token", []byte("sesame"))
	c := start(t, o)
	for _, path := range []string{"/v2/repository/models/m/load", "/v2/repository/models/m/unload"} {
		c.post(path, "").expect(401)
		c.post(path, "", "Authorization", "Bearer sesame").expect(501, "--model_control")
	}
	c.post("/v2/repository/index", "").expect(401)
	for _, method := range []string{"RepositoryModelLoad", "RepositoryModelUnload", "RepositoryIndex", "ModelConfig", "ModelStatistics", "ModelStreamInfer"} {
		expectCode(t, c.rpc.Invoke(t.Context(), service+method, &pb.ControlRequest{ModelName: "m"}, new(emptypb.Empty)), codes.Unauthenticated)
	}
}

func TestAVersionWithOtherInputsReplacesTheSample(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "")
	f.copyIn("m/1/model.vmfb", cases+"double4.vmfb")
	c := start(t, f.options())
	c.infer("m", fourFloats).expect(200)
	var done atomic.Bool
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for !done.Load() {
				c.infer("m", fourFloats)
			}
		})
	}
	f.copyIn("m/2/model.vmfb", rows)
	f.configure("models.m.function='doubles'")
	f.rescan()
	done.Store(true)
	clients.Wait()
	c.infer("m", squaresRequest([]int{far})).expect(200)

	f.copyIn("m/3/model.vmfb", rows)
	f.configure("models.m.function='squares'") // That request crashes it.
	f.rescan()
	c.infer("m", squaresRequest([]int{far})).expect(200, `"model_version":"2"`)
}

func TestPollingTriesAgainAVersionThatChangedAndChangedBack(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "serve.poll_interval='2s'")
	f.addVersion("m", 1)
	c := start(t, f.options())
	version := 2
	isReady := func() bool {
		return c.get(fmt.Sprintf("/v2/models/m/versions/%d/ready", version)).status == http.StatusOK
	}
	f.addVersion("m", version)
	eventually(t, "a version is loading", func() bool {
		if isReady() { // A stall has hidden its loading.
			version++
			f.addVersion("m", version)
		}
		return strings.Contains(c.post("/v2/repository/index", "").body, `"LOADING"`)
	})
	shown := f.path(fmt.Sprint("m/", version))
	hidden := f.path("m/.hidden")
	if err := os.Rename(shown, hidden); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the load is put off", func() bool {
		index := c.post("/v2/repository/index", "").body
		return strings.Contains(index, "being written") || !strings.Contains(index, "LOADING")
	})
	if err := os.Rename(hidden, shown); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it takes over", isReady)
}

func TestAnUnloadedNameLoadsOnceItHasAPathOfItsOwn(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "serve.model_control=true")
	f.addVersion("m", 1)
	f.addVersion("other", 1)
	c := start(t, f.options())
	c.post("/v2/repository/models/m/unload", "").expect(200)
	f.remove("m")
	f.configure("serve.model_control=true\nmodels.m.path='" + must(filepath.Abs(cases+"double4.vmfb"))(t) + "'")
	f.rescan()
	c.infer("m", fourFloats).expect(200)
}
