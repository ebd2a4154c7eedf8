package fakehub

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// A Link slows a server down. The zero Link does not.
type Link struct {
	// Latency comes before each answer, and once more before the first of a connection.
	Latency time.Duration
	// Rate is that of each connection, in bytes a second.
	Rate float64
}

type connectionKey struct{}

func markConnection(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, new(atomic.Bool))
}

func (l Link) delay(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	wasUsed := r.Context().Value(connectionKey{}).(*atomic.Bool).Swap(true)
	if !wasUsed {
		time.Sleep(l.Latency)
	}
	time.Sleep(l.Latency)
	if l.Rate == 0 {
		return w
	}
	return &paced{w, l.Rate, time.Now()}
}

// A paced answer sends each piece when the link would have delivered it.
type paced struct {
	http.ResponseWriter
	rate float64
	due  time.Time
}

func (p *paced) ReadFrom(r io.Reader) (sent int64, _ error) {
	const piece = 256 << 10
	rest := r.(*io.LimitedReader) // of a file, which the kernel can then send by itself
	for rest.N > 0 {
		n := min(rest.N, piece)
		p.due = p.due.Add(time.Duration(float64(n) / p.rate * float64(time.Second)))
		time.Sleep(time.Until(p.due))
		n, err := io.CopyN(p.ResponseWriter, rest.R, n)
		sent, rest.N = sent+n, rest.N-n
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}

// A counting answer counts a body when it begins, whether or not the client stays for all of it.
type counting struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c counting) ReadFrom(r io.Reader) (int64, error) {
	if body, ok := r.(*io.LimitedReader); ok {
		c.bytes.Add(body.N)
	}
	return io.Copy(c.ResponseWriter, r)
}
