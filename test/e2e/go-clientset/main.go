// Takes ten seats a second through Agones' clientset until SIGTERM, and prints a line of JSON for each call.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	allocationv1 "agones.dev/agones/pkg/apis/allocation/v1"
	"agones.dev/agones/pkg/client/clientset/versioned"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

const mostCalls = 20000

type outcome struct {
	// The allocation's state, or the error.
	Result string `json:"result"`
	// client-go repeats some calls by itself, which would hide a gap.
	Attempts int32 `json:"attempts"`
	Ms       int64 `json:"ms"`
}

type attemptsKey struct{}

type counting struct{ next http.RoundTripper }

func (c counting) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Context().Value(attemptsKey{}).(*atomic.Int32).Add(1)
	return c.next.RoundTrip(request)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func connect(kubeContext string) *versioned.Clientset {
	overrides := &clientcmd.ConfigOverrides{CurrentContext: kubeContext}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), overrides)
	config := must(loader.ClientConfig())
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting{next} })
	return must(versioned.NewForConfig(config))
}

func call(client *versioned.Clientset, wanted *allocationv1.GameServerAllocation) outcome {
	var attempts atomic.Int32
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), attemptsKey{}, &attempts), 30*time.Second)
	defer cancel()
	begun := time.Now()
	reply, err := client.AllocationV1().GameServerAllocations(wanted.Namespace).Create(ctx, wanted, metav1.CreateOptions{})
	result := outcome{Attempts: attempts.Load(), Ms: time.Since(begun).Milliseconds()}
	if err != nil {
		result.Result = err.Error()
	} else {
		result.Result = string(reply.Status.State)
	}
	return result
}

func main() {
	kubeContext := flag.String("context", "", "the kubeconfig context")
	manifest := flag.String("allocation", "", "a GameServerAllocation with a namespace, as JSON")
	flag.Parse()
	var wanted allocationv1.GameServerAllocation
	if err := json.Unmarshal([]byte(*manifest), &wanted); err != nil {
		log.Fatal(err)
	}
	client := connect(*kubeContext)

	running, finish := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer finish()
	lines := log.New(os.Stdout, "", 0)
	var calls sync.WaitGroup
	for count := 0; count < mostCalls && running.Err() == nil; count++ {
		calls.Go(func() { lines.Print(string(must(json.Marshal(call(client, wanted.DeepCopy()))))) })
		time.Sleep(100 * time.Millisecond)
	}
	calls.Wait()
}
