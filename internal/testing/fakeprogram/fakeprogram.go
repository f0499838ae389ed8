// Package fakeprogram puts a function of this process on PATH as a program. The
// program is only a relay, so that it starts quickly and a test can see and steer what is behind it.
package fakeprogram

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"al.essio.dev/pkg/shellescape"

	"github.com/phasegate/phasegate/internal/base/files"
)

// Relay is the package of the program that Serve needs.
const Relay = "internal/testing/fakeprogram/relay"

// Call is one run of the program.
type Call struct {
	Args, Env []string
	Stdin     []byte
	// Dir is the working folder.
	Dir string
}

// Getenv reads the caller's environment.
func (c Call) Getenv(name string) string {
	for _, entry := range slices.Backward(c.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Result is how it ends.
type Result struct {
	Stdout, Stderr []byte
	Code           int
}

// Server answers for one program.
type Server struct {
	// Dir holds the program, and may be used for other temporary files.
	Dir      string
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu    sync.Mutex
	calls []string
}

// Serve makes the program. A call's context ends if its process is killed.
func Serve(name, relay string, answer func(context.Context, Call) Result) (*Server, error) {
	dir, err := os.MkdirTemp("", "fake-"+name+"-")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(dir, "socket")
	script := fmt.Sprintf("#!/bin/sh\nexec %s %s \"$@\"\n", shellescape.Quote(relay), shellescape.Quote(socket))
	s := &Server{Dir: dir}
	if err = files.Write(filepath.Join(dir, name), []byte(script), files.Program); err == nil {
		s.listener, err = net.Listen("unix", socket)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	s.running.Go(func() {
		for connection, err := s.listener.Accept(); err == nil; connection, err = s.listener.Accept() {
			s.running.Go(func() { s.serveOne(ctx, connection, answer) })
		}
	})
	return s, nil
}

func (s *Server) serveOne(ctx context.Context, connection net.Conn, answer func(context.Context, Call) Result) {
	defer connection.Close()
	var call Call
	if gob.NewDecoder(connection).Decode(&call) != nil {
		return
	}
	s.mu.Lock()
	s.calls = append(s.calls, strings.Join(call.Args, " "))
	s.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, connection)
		cancel()
	}()
	_ = gob.NewEncoder(connection).Encode(answer(ctx, call)) // the caller may have been killed
}

// Calls are the command lines so far, each with its words joined by spaces.
func (s *Server) Calls() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// PathVariable is a PATH with the program ahead of the one in env.
func (s *Server) PathVariable(env []string) string {
	return "PATH=" + s.Dir + string(os.PathListSeparator) + Call{Env: env}.Getenv("PATH")
}

// Stop ends the calls. Dir stays for its owner to remove.
func (s *Server) Stop() {
	s.listener.Close()
	s.cancel()
	s.running.Wait()
}

// Ask is the relay's side.
func Ask(socket string, call Call) (result Result, err error) {
	connection, err := net.Dial("unix", socket)
	if err != nil {
		return result, err
	}
	defer connection.Close()
	if err = gob.NewEncoder(connection).Encode(call); err == nil {
		err = gob.NewDecoder(connection).Decode(&result)
	}
	return result, err
}
