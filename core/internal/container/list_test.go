package container

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestListAgreesWithSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var elements [64]Element[int]
	var lists [2]List[int]
	var models [2][]int
	for step := range 10_000 {
		item := random.IntN(len(elements))
		side := random.IntN(2)
		list, model := &lists[side], &models[side]
		inOther := slices.Contains(models[1-side], item)
		switch choice := random.IntN(20); {
		case choice == 0:
			list.Take(&lists[1-side])
			*model = append(*model, models[1-side]...)
			models[1-side] = nil
		case choice < 4 && len(*model) > 0:
			front := list.Front()
			popped := list.PopFront()
			if want := (*model)[0]; front != want || popped != want {
				t.Fatalf("step %d: Front is %d and PopFront %d, want %d", step, front, popped, want)
			}
			*model = (*model)[1:]
		case choice < 10 && !inOther:
			list.Remove(&elements[item]) // It may be in no list.
			*model = slices.DeleteFunc(*model, func(other int) bool { return other == item })
		case !inOther && !slices.Contains(*model, item):
			list.PushBack(&elements[item], item)
			*model = append(*model, item)
		}
		for i := range lists {
			got := slices.Collect(lists[i].All)
			if !slices.Equal(got, models[i]) || lists[i].Len() != len(got) {
				t.Fatalf("step %d: list %d is %v with length %d, want %v", step, i, got, lists[i].Len(), models[i])
			}
		}
		linked := slices.Contains(models[0], item) || slices.Contains(models[1], item)
		if elements[item].Linked() != linked {
			t.Fatalf("step %d: Linked of %d is not %v", step, item, linked)
		}
	}
}

func TestLoopMayRemoveCurrentItemAndStop(t *testing.T) {
	var elements [5]Element[int]
	var list List[int]
	for i := range elements {
		list.PushBack(&elements[i], i)
	}
	for i := range list.All {
		if i == 3 {
			break
		}
		list.Remove(&elements[i])
	}
	if got := slices.Collect(list.All); !slices.Equal(got, []int{3, 4}) {
		t.Errorf("%v is left, want [3 4]", got)
	}
}
