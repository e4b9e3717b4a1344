package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/paramfile"
)

const (
	lookUp   = "--module=" + features + "interface.vmfb --function=main "
	brighten = "--module=" + features + "interface.vmfb --function=brighten "
)

func TestInputsAndOutputsByName(t *testing.T) {
	parallel(t)
	const inputs = "--input=mask=1x2xi64=1,0 --input=ids=1x2xi64=1,4"
	ireerun(t, lookUp+inputs).prints("1x2xi64=[20 0]")
	ireerun(t, "benchmark "+lookUp+inputs+" --benchmark_dry_run --batch_size=3 --enable_output_processing --expected_output=found=1x2xi64=20,0").
		expect(0, "[SUCCESS]")
	for flags, want := range map[string]string{
		"--input=ids=1x1xi64":                       `the input "mask" is missing`,
		"--input=ids=1x1xi64 --input=ids=1x1xi64":   `the input "ids" is given twice`,
		"--input=idz=@a.npy --input=maks=@b.npy":    `no input "idz"; did you mean "ids"?`,
		"--input=ids=1x1xi64 --input=1x1xi64=1":     "name all or none",
		"--input=1x1xi46x=1 --input=1x1xi64":        "is not an element type",
		"--input=mask=1x1xf32 --input=ids=1x1xi64":  `input "mask" (1x1xf32): expected ?x?xi64`,
		"--input=1x1xi64=40000 --input=1x1xi64":     "element [0,0] is 40000, but must be from 0 to 4",
		inputs + " --output=fuond=@y.npy":           `no output "fuond"; did you mean "found"?`,
		"--input=1x5xi64 --input=1x5xi64 --output=": "dimension 1 (length) is 5, but must be at most 4",
	} {
		ireerun(t, lookUp+flags).expect(1, "INVALID_ARGUMENT", want)
	}
}

func TestSignsOnTheCommandLine(t *testing.T) {
	parallel(t)
	saved := filepath.Join(t.TempDir(), "sum.npy")
	ireerun(t, brighten+"--input=2xi8=100,200 --input=100,-1").prints("2xui8=200 199", "2xui8=100 255")
	ireerun(t, brighten+"--input=100,200 --input=100,-1 --output=sum=@"+saved).expect(0)
	if data := readFile(t, saved); !bytes.Contains(data, []byte("u1")) || !bytes.HasSuffix(data, []byte{200, 199}) {
		t.Errorf("saved %q", data)
	}
	ireerun(t, brighten+"--input=change.1=1,1 --input=image/pixels:0=@"+saved+" --expected_output=sum=201,200").expect(0, "[SUCCESS]")
	ireerun(t, brighten+"--input=2xi8=-1 --input=2xi8").expect(1, "-1 is outside the range")
	ireerun(t, brighten+"--input=2xi8 --input=2xi8=200").expect(1, "200 is outside the range")
	ireerun(t, brighten+"--input=2xi8 --input=@"+saved).expect(1, "element [0] is 200, but must be from -128 to 127")

	wide := filepath.Join(t.TempDir(), "wide.npy")
	ireerun(t, lookUp+"--input=1x2xi64=4 --input=1x2xi64=4 --output=@"+wide).expect(0)
	flat := bytes.Replace(readFile(t, wide), []byte("(1, 2)"), []byte("(2,)  "), 1)
	ireerun(t, brighten+"--input=2xi8 --input=@"+writeFile(t, "wide.npy", flat)).expect(1, "200", "si8")

	ones := filepath.Join(t.TempDir(), "ones.npy")
	ireerun(t, brighten+"--input=2xi8 --input=1,1 --output=bits=@"+ones).expect(0)
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, member := range [][2]string{{"change.1.npy", ones}, {"image/pixels:0.npy", saved}} {
		file, err := writer.Create(member[0])
		if err == nil {
			_, err = file.Write(readFile(t, member[1]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	ireerun(t, brighten+"--input=*"+writeFile(t, "x.npz", archive.Bytes())).prints("2xui8=201 200", "2xui8=1 1")
}

func TestInspectShowsBoundsAndWeights(t *testing.T) {
	parallel(t)
	ireerun(t, "inspect --static "+features+"interface.vmfb").
		expect(0, "main(ids: batch x length x i64,", "  ids: values from 0 to 4; dimension 1 (length) at most 4\n")
	ireerun(t, "inspect --static --json "+features+"interface.vmfb").expect(0, `"sign": "unsigned"`, `"name": "length"`, `"max": 4`)

	code := readFile(t, "../../../core/testdata/exported.vmfb")
	module := writeFile(t, "m.vmfb", code)
	weights := strings.TrimSuffix(module, "vmfb") + "irpa"
	if err := os.WriteFile(weights, readFile(t, "../../../core/testdata/exported.irpa"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		stamp [32]byte
		want  string
	}{{[32]byte{}, "from another compilation"}, {sha256.Sum256(code), "Runs here      yes"}} {
		if err := paramfile.Stamp(weights, c.stamp, nil); err != nil {
			t.Fatal(err)
		}
		ireerun(t, "inspect "+module).expect(0, "Weights        "+weights, c.want)
	}
}
