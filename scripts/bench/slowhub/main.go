// Slowhub serves each folder that it is given as the repository bench/NAME, over a link of 30 ms and
// 40 MB/s a connection. It prints its address, then for each line of its input the bytes and the
// requests for files since the last, and ends with its input.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"modelfs/internal/fakehub"
)

func main() {
	hub := fakehub.Start()
	hub.Link = fakehub.Link{Latency: 30 * time.Millisecond, Rate: 40e6}
	for _, folder := range os.Args[1:] {
		if _, err := hub.Add("bench/"+filepath.Base(folder), "main", folder, fakehub.Public); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(hub.URL)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(hub.Bytes.Swap(0), hub.Requests.Swap(0))
	}
}
