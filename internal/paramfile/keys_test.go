package paramfile

import (
	"reflect"
	"testing"
)

func TestAKeyOutsideItsTextIsNil(t *testing.T) {
	table := []byte{
		1, 0, 0, 0, 2, 0, 0, 0,
		2, 0, 0, 0, 2, 0, 0, 0,
		255, 255, 255, 255, 1, 0, 0, 0,
		3, 0, 0, 0, 0, 0, 0, 0,
		0, 0, 0, 0, // Half an entry.
	}
	var got [][]byte
	for _, key := range KeysIn(table, []byte("abc")) {
		got = append(got, key)
	}
	if want := [][]byte{[]byte("bc"), nil, nil, {}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
