package inference

import (
	"net/http"
	"time"

	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

// watchInterval is how often a watch looks for a change.
const watchInterval = 250 * time.Millisecond

func servingStatus(ready bool) *health.HealthCheckResponse {
	if ready {
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING}
}

// healthOf gives the server's readiness for no name and for that of its service. Any other is a model's, and needs the token.
func (x *exchange) healthOf(service string) (*health.HealthCheckResponse, error) {
	s := x.server
	if service == "" || service == inferenceService {
		return servingStatus(s.ready()), nil
	}
	if err := s.token.check(x.r); err != nil {
		return nil, err
	}
	served, m, err := s.find(service, "")
	if served == nil {
		return nil, err
	}
	return servingStatus(s.modelReady(m)), nil
}

func (x *exchange) checkHealth(request *health.HealthCheckRequest) (proto.Message, error) {
	return x.healthOf(request.Service)
}

func (x *exchange) listHealth(*health.HealthListRequest) (proto.Message, error) {
	now := servingStatus(x.server.ready())
	return &health.HealthListResponse{Statuses: map[string]*health.HealthCheckResponse{"": now, inferenceService: now}}, nil
}

func (s *Server) watchHealth(w http.ResponseWriter, r *http.Request) {
	x := s.begin(w, r)
	defer x.end()
	var request health.HealthCheckRequest
	if err := x.receiveQuery(&request); err != nil {
		x.answerGRPC(nil, err)
		return
	}
	x.lease.Close()
	liftDeadlines(x.control)
	setGRPCHeaders(w)
	connection := connectionOf(r)
	connection.addWork(-1)
	defer connection.addWork(1)
	setGRPCStatus(w, http.TrailerPrefix, x.sendChanges(request.Service))
}

// sendChanges sends a service's health, and again whenever that changes, until the call ends.
func (x *exchange) sendChanges(service string) error {
	var last *health.HealthCheckResponse
	for {
		now, err := x.healthOf(service)
		if outcome.Of(err) == outcome.NotFound {
			now = &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVICE_UNKNOWN}
		} else if err != nil {
			return err
		}
		if last == nil || now.Status != last.Status {
			if err := x.streamMessage(protocol.Marshal(now)); err != nil {
				return err
			}
		}
		last = now
		if x.r.Context().Err() != nil {
			return errShuttingDown()
		}
		select {
		case <-time.After(watchInterval):
		case <-x.r.Context().Done():
		}
	}
}
