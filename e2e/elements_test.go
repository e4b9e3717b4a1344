package e2e

import (
	"bytes"
	"path/filepath"
	"runtime"
	"testing"
)

func TestOddWidthsThroughFiles(t *testing.T) {
	parallel(t)
	const module = "--module=" + features + "odd_widths.vmfb"
	const narrow = module + " --function=narrow --input=4xi64=1,-2,31,-32"
	ireerun(t, narrow).prints("4xi6=1 -2 31 -32", "4xi24=1 -2 31 -32", "4xi33=1 -2 31 -32")
	for _, extension := range []string{".bin", ".npy"} {
		var outputs, asInputs, asExpected []string
		for _, layout := range []string{"4xi6", "4xi24", "4xi33"} {
			path := filepath.Join(t.TempDir(), layout+extension)
			outputs = append(outputs, "--output=@"+path)
			asInputs = append(asInputs, "--input="+layout+"=@"+path)
			asExpected = append(asExpected, "--expected_output="+layout+"=@"+path)
		}
		ireerun(t, narrow, outputs...).expect(0)
		ireerun(t, module+" --function=sum", asInputs...).prints("4xi64=3 -6 93 -96")
		ireerun(t, narrow, asExpected...).expect(0, "[SUCCESS]")
	}
	const twice = module + " --function=twice --input=4xi6=1,2,3,-1"
	ireerun(t, twice, "--expected_output=4xi6=02 04 06 3E").expect(0, "[SUCCESS]")
	ireerun(t, twice, "--expected_output=4xi6=2 4 6 -1").expect(1, "element at index 3 (-2) does not match the expected (-1)")
	signExtended := writeFile(t, "x.bin", []byte{2, 4, 6, 0xFE})
	ireerun(t, twice, "--expected_output=4xi6=@"+signExtended).expect(0, "[SUCCESS]")
	tooLarge := writeFile(t, "x.bin", []byte{2, 4, 100, 0})
	ireerun(t, module+" --function=twice --input=4xi6=@"+tooLarge).expect(1, "element [2]", "6 bits")
}

func TestPackedBooleanResults(t *testing.T) {
	parallel(t)
	const bits = "--module=" + features + "packed_booleans.vmfb --function=bits --input=2xi8=0x8D,0x70"
	ireerun(t, bits).prints("16xi1=01 00 01 01 00 00 00 01 00 00 00 00 01 01 01 00")
	ireerun(t, bits, "--expected_output=16xi1=1 0 1 1 0 0 0 1 0 0 0 0 1 1 1 0").expect(0, "[SUCCESS]")
}

func TestSystemLibrarySymbols(t *testing.T) {
	parallel(t)
	const module = features + "system_library_math.vmfb"
	if runtime.GOOS != "linux" {
		ireerun(t, "--function=tanh --input=2xf32 --module="+module).expect(1, "a library for another system", "link-embedded")
		return
	}
	ireerun(t, "--function=divide --input=2xi128=42,-9 --input=2xi128=6,3 --expected_output=2xi128=7,-3 --module="+module).expect(0, "[SUCCESS]")
	renamed := writeFile(t, "m.vmfb", bytes.ReplaceAll(readFile(t, module), []byte("\x00fmaf\x00"), []byte("\x00fmaz\x00")))
	ireerun(t, "--function=tanh --input=2xf32 --module="+renamed).expect(1, `needs the symbol "fmaz"`)
}
