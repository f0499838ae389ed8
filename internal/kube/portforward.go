package kube

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// PortForward connects to a pod's port through the apiserver, with no local
// listener. The connection lasts until it is closed or ctx ends.
func (v *View) PortForward(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
	transport, upgrader, err := spdy.RoundTripperFor(v.Config())
	if err != nil {
		return nil, err
	}
	target := v.session.client.url(Pods.Path(namespace, pod, "portforward"))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), nil)
	if err != nil {
		return nil, err
	}
	countRequest(ctx)
	request.Header.Set(httpstream.HeaderProtocolVersion, portforward.PortForwardProtocolV1Name)
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return nil, plain(err)
	}
	defer response.Body.Close()
	// spdy.Negotiate would lose the status code of a proxy's refusal.
	if response.StatusCode != http.StatusSwitchingProtocols {
		return nil, statusError(readRefusal(response))
	}
	tunnel, err := upgrader.NewConnection(response)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { tunnel.Close() })
	// The kubelet connects only once both streams of a request are open.
	open := func(streamType string) (io.ReadWriter, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, streamType)
		header.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(header)
	}
	// A failure of this one also ends the data stream.
	go func() {
		if failures, err := open(corev1.StreamTypeError); err == nil {
			_, _ = io.Copy(io.Discard, failures)
		} else {
			tunnel.Close()
		}
	}()
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		tunnel.Close()
		return nil, fmt.Errorf("opening the data stream: %w", err)
	}
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(data, far)
		tunnel.Close()
	}()
	go func() {
		_, _ = io.Copy(far, data)
		far.Close()
	}()
	return near, nil
}
