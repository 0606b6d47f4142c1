package storage

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
)

// wholeAnswers hands the S3 client only answers that arrived whole, under their true status.
//
// S3 may send 200 and then an error in the body. The client notices that for few requests: it would
// take such a listing for an empty one, and such a PUT for done.
type wholeAnswers struct{ http.RoundTripper }

// mostInAnswer is far above a listing of 1,000 keys, the largest answer that is not an object.
const mostInAnswer = 16 << 20

func (t wholeAnswers) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	succeeded := response.StatusCode/100 == 2
	if isObject := request.Method == http.MethodGet && response.Header.Get("Etag") != ""; succeeded && isObject {
		return response, nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, mostInAnswer))
	_ = response.Body.Close() // all that counts has been read
	if err != nil {
		return nil, errCutOff
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	if !succeeded || len(body) == 0 {
		return response, nil
	}
	switch root, whole := rootOf(body); {
	case !whole:
		return nil, errCutOff
	case root == "Error": // the client then parses the error, whose code says whether to try again
		response.StatusCode = http.StatusBadRequest
	}
	return response, nil
}

// rootOf returns the name of an XML document's root element, and whether the document ends with it.
func rootOf(document []byte) (name string, whole bool) {
	for decoder := xml.NewDecoder(bytes.NewReader(document)); ; {
		token, err := decoder.Token()
		if err != nil {
			return "", false
		}
		if root, isElement := token.(xml.StartElement); isElement {
			document = bytes.TrimSpace(document)
			isAll := decoder.InputOffset() >= int64(len(document)) && bytes.HasSuffix(document, []byte("/>"))
			return root.Name.Local, isAll || bytes.HasSuffix(document, []byte("</"+root.Name.Local+">"))
		}
	}
}

var errCutOff = errors.New("the answer was cut off")
