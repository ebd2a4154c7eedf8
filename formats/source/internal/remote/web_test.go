//go:build linux || darwin

package remote

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"modelfs/formats/blob"
	"modelfs/internal/fakehub"
)

// An overwritten file gets other bytes in place at the first read past its start, when the answer's
// header is already settled.
type overwritten struct {
	version atomic.Int64
	newer   []byte
}

func (f *overwritten) ReadAt(p []byte, off int64) (int, error) {
	if off > 0 {
		f.version.Store(1)
	}
	return bytes.NewReader([][]byte{weights, f.newer}[f.version.Load()]).ReadAt(p, off)
}

func TestAFileOverwrittenDuringAnAnswerGivesNoMixture(t *testing.T) {
	const size = 100 << 10 // so that one answer has it all
	for _, hasRanges := range []bool{true, false} {
		file := &overwritten{newer: randomBytes(2, size)}
		site := startHub(t, fakehub.Public).Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !hasRanges {
				r.Header.Del("Range")
			}
			w.Header().Set("ETag", fmt.Sprintf(`"%d"`, file.version.Load()))
			w.Header().Set("Content-Type", "application/octet-stream")
			http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(file, 0, size))
		}))
		got, err := read(site + "/m.bin")
		if !errors.Is(err, blob.ErrChanged) && !bytes.Equal(got, file.newer) {
			t.Errorf("with ranges %v, it gives a mixture, or %v", hasRanges, err)
		}
		wantContents(t, site+"/m.bin", file.newer)
	}
}

func TestAFileIsNotReadInTheSecondOfItsLastChange(t *testing.T) {
	var age atomic.Int64
	site := startHub(t, fakehub.Public).Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now, contents := started, randomBytes(2, 1000)
		if r.URL.Path == "/settles" && age.Add(1) > 2 {
			now, contents = now.Add(2*time.Second), weights[:1000]
		}
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		http.ServeContent(w, r, "", started, bytes.NewReader(contents))
	}))
	wantContents(t, site+"/settles", weights[:1000])
	wantFailure(t, site+"/grows", "still being written")
}

func TestA403IsAnAbsenceOnlyWhereAbsentFilesGetIt(t *testing.T) {
	hub := startHub(t, fakehub.Public)
	site := hub.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/secretive/") || strings.HasSuffix(r.URL.Path, "/config.json") {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Setenv("AWS_ENDPOINT_URL", site)
	for _, top := range []string{site, "s3:/"} {
		wantFailure(t, top+"/frank/config.json", "make it readable")
		if _, err := Stat(top + "/secretive/config.json"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", top, err)
		}
		wantFailure(t, top+"/secretive/m.gguf", "403")
	}
	wantEntries(t, site+"/frank", Entry{Name: "config.json", Guessed: true})
}
