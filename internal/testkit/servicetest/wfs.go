package servicetest

import (
	"fmt"
	"html"
	"net/http"
)

// WFS is the path of a WFS 2.0 with one feature type, named by WFSType.
const WFS, WFSType = "/wfs", "t:places"

const wfsNamespaces = `xmlns:wfs="http://www.opengis.net/wfs/2.0" xmlns:ows="http://www.opengis.net/ows/1.1" ` +
	`xmlns:gml="http://www.opengis.net/gml/3.2" xmlns:t="urn:test"`

func (s *Service) serveWFS(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/xml")
	fmt.Fprint(w, `<?xml version="1.0" encoding="UTF-8"?>`)
	switch r.FormValue("REQUEST") {
	case "GetCapabilities":
		fmt.Fprintf(w, `<wfs:WFS_Capabilities version="2.0.0" %s><ows:OperationsMetadata>
			<ows:Constraint name="CountDefault"><ows:DefaultValue>%d</ows:DefaultValue></ows:Constraint></ows:OperationsMetadata>
			<wfs:FeatureTypeList><wfs:FeatureType><wfs:Name>%s</wfs:Name><wfs:DefaultCRS>urn:ogc:def:crs:EPSG::3857</wfs:DefaultCRS></wfs:FeatureType>
			</wfs:FeatureTypeList></wfs:WFS_Capabilities>`, wfsNamespaces, s.Limit, WFSType)
	case "DescribeFeatureType":
		fmt.Fprintf(w, `<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:test" %s>
			<element name="places" type="t:placesType" substitutionGroup="gml:AbstractFeature"/>
			<complexType name="placesType"><complexContent><extension base="gml:AbstractFeatureType"><sequence>
			<element name="geometry" type="gml:PointPropertyType"/><element name="name" type="string"/>
			</sequence></extension></complexContent></complexType></schema>`, wfsNamespaces)
	default:
		fmt.Fprintf(w, `<wfs:FeatureCollection numberMatched="%d" %s>`, len(s.Rows)+s.Miscount, wfsNamespaces)
		if r.FormValue("RESULTTYPE") != "hits" {
			for _, row := range s.page(s.Rows, number(r, "STARTINDEX"), number(r, "COUNT")) {
				fmt.Fprintf(w, `<wfs:member><t:places gml:id="%d"><t:geometry><gml:Point><gml:pos>%[1]d 1</gml:pos></gml:Point></t:geometry>
					<t:name>%s</t:name></t:places></wfs:member>`, row.ID, html.EscapeString(row.Name))
			}
		}
		fmt.Fprint(w, `</wfs:FeatureCollection>`)
	}
}
