package bench

import (
	"io"
	"net"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/phasegate/phasegate/internal/local/controlplane"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// link is the way to a distant apiserver. It delays each byte by half a round trip, and limits nothing else.
type link struct {
	roundTrip   atomic.Int64
	connections atomic.Int64
}

// behindLink makes the shell's commands reach the cluster through a new link.
func (c cluster) behindLink() *link {
	apiserver, err := url.Parse(c.Config.Host)
	testkit.Must(c.b, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(c.b, err)
	c.b.Cleanup(func() { listener.Close() })
	config, err := clientcmd.Load([]byte(c.sh.Read("kubeconfig")))
	testkit.Must(c.b, err)
	// Like a cloud's kubeconfig, it does not name the replicas.
	entry := config.Clusters[controlplane.ContextName]
	entry.Server = "https://" + listener.Addr().String()
	entry.Extensions = nil
	distant := filepath.Join(c.sh.Dir, "distant")
	testkit.Must(c.b, clientcmd.WriteToFile(*config, distant))
	c.sh.Env = append(c.sh.Env, "KUBECONFIG="+distant)
	l := &link{}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			l.connections.Add(1)
			go l.carry(near, apiserver.Host)
		}
	}()
	return l
}

func (l *link) carry(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	roundTrip := time.Duration(l.roundTrip.Load())
	time.Sleep(roundTrip) // TCP's handshake
	go func() {
		copyLate(far, near, roundTrip/2)
		far.Close()
	}()
	copyLate(near, far, roundTrip/2)
}

func copyLate(to io.Writer, from io.Reader, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1<<12)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 1<<16)
		for size, err := from.Read(buffer); err == nil; size, err = from.Read(buffer) {
			inFlight <- packet{append([]byte{}, buffer[:size]...), time.Now().Add(delay)}
		}
	}()
	for next := range inFlight {
		time.Sleep(time.Until(next.due))
		_, _ = to.Write(next.data) // its reader notices the end
	}
}
