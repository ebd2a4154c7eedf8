package pagedtext_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/internal/pagedtext"
	"modelfs/internal/modeltest"
)

var pages = []string{"first", "", strings.Repeat("long", 3000), "last"}

func TestPagesAreJoinedInOrder(t *testing.T) {
	joined, err := pagedtext.New(len(pages), func(dst []byte, page int) ([]byte, error) {
		return append(dst, pages[page]...), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := string(modeltest.Contents(t, joined)); got != strings.Join(pages, "") {
		t.Errorf("got %.40q, %d bytes", got, len(got))
	}
}

func TestAFailureToRenderIsReported(t *testing.T) {
	failure := errors.New("the source has gone")
	var broken atomic.Bool
	render := func(dst []byte, page int) ([]byte, error) {
		if broken.Load() && page == 2 {
			return nil, failure
		}
		return append(dst, pages[page]...), nil
	}
	joined, err := pagedtext.New(len(pages), render)
	if err != nil {
		t.Fatal(err)
	}
	broken.Store(true)
	if _, err := blob.ReadAll(joined); !errors.Is(err, failure) {
		t.Errorf("reading gave %v", err)
	}
	if _, err := pagedtext.New(len(pages), render); !errors.Is(err, failure) {
		t.Errorf("measuring gave %v", err)
	}
}
