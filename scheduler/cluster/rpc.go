package cluster

import (
	"context"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
)

// A session starts with the hash of the worker's executable, the driver's hello and the worker's welcome. After that the driver sends
// scheduler.Messages, and the worker sends scheduler.Results. A fetch is one fetch request, answered by the pieces of its blocks.
const (
	service       = "streamd.Worker"
	sessionMethod = "Session"
	fetchMethod   = "Fetch"
)

// leaving is a task number that no task has. A worker sends a result with it to ask to stop.
const leaving = 0

type hello struct {
	Name string // the worker's, in this session
	Job  []byte
}

type welcome struct {
	Host      string
	Slots     int
	Allowance int64
}

type fetch struct {
	Holder string
	scheduler.Fetch
}

// rawCodec makes gRPC carry byte slices as they are.
type rawCodec struct{}

func (rawCodec) Name() string { return "raw" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.Materialize()
	return nil
}

type duplex interface {
	SendMsg(any) error
	RecvMsg(any) error
}

func send[T any](s duplex, message T) error { return s.SendMsg(codec.Must[T]().Encode(message)) }

func receive[T any](s duplex) (message T, err error) {
	var encoded []byte
	if err := s.RecvMsg(&encoded); err != nil {
		return message, err
	}
	return codec.Must[T]().Decode(encoded)
}

const (
	window = 2 << 20 // lets a fetch run this far ahead of its reader, and no further
	ping   = 10 * time.Second
)

func dial(address string, security credentials.TransportCredentials) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(security), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(4*window),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: ping, Timeout: ping}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)))
}

func call(ctx context.Context, conn *grpc.ClientConn, method string) (grpc.ClientStream, error) {
	return conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+service+"/"+method)
}

func newServer(security credentials.TransportCredentials, methods map[string]func(grpc.ServerStream) error) *grpc.Server {
	server := grpc.NewServer(grpc.Creds(security), grpc.ForceServerCodecV2(rawCodec{}), grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: ping, Timeout: ping}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: ping / 2}))
	description := grpc.ServiceDesc{ServiceName: service}
	for name, method := range methods {
		description.Streams = append(description.Streams, grpc.StreamDesc{
			StreamName: name, ClientStreams: true, ServerStreams: true,
			Handler: func(_ any, s grpc.ServerStream) error { return method(s) },
		})
	}
	server.RegisterService(&description, nil)
	return server
}

// outbox sends messages in order without making the sender wait.
type outbox[T any] struct {
	mu      sync.Mutex
	pending []T
	wake    chan struct{}
}

func newOutbox[T any]() *outbox[T] { return &outbox[T]{wake: make(chan struct{}, 1)} }

func (o *outbox[T]) put(message T) {
	o.mu.Lock()
	o.pending = append(o.pending, message)
	o.mu.Unlock()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// drain sends until ctx ends or the stream breaks.
func (o *outbox[T]) drain(ctx context.Context, s duplex) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-o.wake:
		}
		o.mu.Lock()
		messages := o.pending
		o.pending = nil
		o.mu.Unlock()
		for _, m := range messages {
			if err := send(s, m); err != nil {
				return err
			}
		}
	}
}
