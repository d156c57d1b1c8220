// A game for Windows, on the SDK's REST API. It greets players over TCP, ends on "gg" or "crash", and saves when it is stopped.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"time"
)

// Like Unity's and Unreal's SDKs, it goes on if a call fails.
func sdk(path string) {
	if reply, err := http.Post("http://127.0.0.1:"+os.Getenv("AGONES_SDK_HTTP_PORT")+path, "application/json", strings.NewReader("{}")); err == nil {
		reply.Body.Close()
	}
}

func serve(player net.Conn) {
	for lines := bufio.NewScanner(player); lines.Scan(); {
		if lines.Text() == "gg" {
			sdk("/shutdown")
		} else if lines.Text() == "crash" {
			os.Exit(3)
		} else {
			fmt.Fprintln(player, "welcome", lines.Text())
		}
	}
}

func main() {
	port, save := flag.Int("port", 0, "to listen on"), flag.String("save", "", "a file to write a second after a stop")
	flag.Parse()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port))
	if err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt)
	go func() {
		for {
			if player, err := listener.Accept(); err == nil {
				go serve(player)
			}
		}
	}()
	sdk("/ready")
	// A test that fails must not leave it running.
	for range 100 {
		select {
		case <-stop:
			time.Sleep(time.Second)
			if *save != "" && os.WriteFile(*save, []byte("saved"), 0o600) != nil {
				os.Exit(1)
			}
			return
		case <-time.After(time.Second):
			sdk("/health")
		}
	}
}
