# The built-in fragments. Every number is an engineering guess, and a starting point for what is learnt.
# A fault's `rate` is per resource per year; an alarm's `leak` is its chance in five minutes with no cause.

# What a broken link, card or device looks like

link_states:
  about: A link is down when its fibre is severed or an end goes dark, and its sessions go with it.
  for: {link: Link}
  states:
    Severed(link):
    Unlit(link):
    Down(link): {shows: down}
    SessionDown(link): {shows: without routing}
    Blocked(link):
  effects:
    Severed(link) -> Down(link): 1
    Unlit(link) -> Down(link): 1
    Down(link) -> SessionDown(link): 1

link_alarms:
  about: Each end of a link reports on it, if that end can be heard.
  for: {link: Link, port: Port, device: Device, card: Card}
  where: [link hasEnd port, port onDevice device]
  optional: [port onCard card]
  alarms:
    LinkDown(port): {leak: 0.001, from: device, expected: 0.8}
    LossOfSignal(port): {leak: 0.0005, from: device, expected: 0.5}
    AdjacencyDown(port): {leak: 0.001, from: device, delay: 180, expected: 0.5}
    PrefixDrop(port): {leak: 0.001, from: device, delay: 180}
    AdminDown(port): {leak: 0.0005, from: device}
  effects:
    Down(link) -> LinkDown(port): 0.85
    Severed(link) -> LossOfSignal(port): 0.8
    Unlit(link) -> LossOfSignal(port): 0.6
    SessionDown(link) -> AdjacencyDown(port): 0.8
    SessionDown(link) -> PrefixDrop(port): 0.6
    Dead(device) -> Unlit(link): 0.95
    CardDead(card) -> Unlit(link): 0.95
    Unheard(device) -| LinkDown(port): 0.95
    Unheard(device) -| LossOfSignal(port): 0.95
    Unheard(device) -| AdjacencyDown(port): 0.95
    Unheard(device) -| PrefixDrop(port): 0.95
    Unheard(device) -| AdminDown(port): 0.95
    CardDead(card) -| LinkDown(port): 0.2
    CardDead(card) -| LossOfSignal(port): 0.4
    CardDead(card) -| AdjacencyDown(port): 0.2

device_states:
  about: The poller loses a device that is dead or cut off, and cannot tell which.
  for: {device: Device}
  states:
    Dead(device): {shows: dead}
    Unmanaged(device): {shows: "unreachable, state unknown"}
    Unheard(device):
  alarms:
    DeviceUnreachable(device): {leak: 0.001, delay: 180, expected: 0.8}
    DeviceRestart(device): {leak: 0.0005, delay: 3600}
  effects:
    Dead(device) -> Unheard(device): 1
    CutOff(device) -> Unheard(device): 1
    Unmanaged(device) -> Unheard(device): 1
    Unheard(device) -> DeviceUnreachable(device): 0.9
    Dead(device) -> DeviceRestart(device): 0.7

management_paths:
  about: A domain's devices reach its collectors over its own links.
  for: {link: Link, port: Port, far_port: Port, near: Node, far: Node, domain: Domain}
  where:
    - link hasEnd port
    - link hasEnd far_port
    - port != far_port
    - port onDevice near
    - far_port onDevice far
    - near inDomain domain
    - far inDomain domain
  states:
    CutOff(near): {shows: "cut off, state unknown", connectivity: true}
  effects:
    Down(link) -> Blocked(link): 1
    Dead(near) -> Blocked(link): 1
  paths:
    CutOff(near) -- CutOff(far): Blocked(link)

collectors:
  for: {collector: Collector}
  roots: [CutOff(collector)]

# Faults of links

link_failure:
  about: The fibre, a patch lead or a port of one link fails.
  for: {link: Link}
  faults:
    link_failure(link): {rate: 0.2, rate_per: {km: 0.002}, action: "Read the light levels at both ends, then run an OTDR"}
  effects:
    link_failure(link) -> Severed(link): 1

shared_risk:
  about: A duct or cable is cut, and every link in it goes down.
  for: {risk: SharedRisk, link: Link}
  where: [link inRisk risk]
  faults:
    shared_risk(risk): &cut {rate: 0.2, rate_per: {km: 0.002}, action: "Run an OTDR on one of its links and send a crew to the break"}
  effects:
    shared_risk(risk) -> Severed(link): 0.98

inferred_risk:
  for: {risk: SharedRisk, link: Link}
  where: [link likelyInRisk risk]
  faults:
    shared_risk(risk): *cut
  effects:
    shared_risk(risk) -> Severed(link): 0.8

unrecorded_risk:
  about: Links that leave one device fail together, in a duct or tray that the inventory lacks.
  for: {node: Device, link: Link, port: Port}
  where: [port onDevice node, link hasEnd port]
  faults:
    unrecorded_risk(node): {rate: 0.02, action: "Run an OTDR on its failed links, and record the duct that they share"}
  effects:
    unrecorded_risk(node) -> Severed(link): 0.6

optical_line:
  for: {link: Link, port: Port, device: OpticalDevice}
  where: [link hasEnd port, port onDevice device]
  alarms:
    OpticalLineAlarm(port): {leak: 0.0005, from: device}
  effects:
    Severed(link) -> OpticalLineAlarm(port): 0.9
    Unlit(link) -> OpticalLineAlarm(port): 0.6
    Unheard(device) -| OpticalLineAlarm(port): 0.95

optic_degraded:
  about: An optic or connector weakens, which shows at the receiving end and at times at both.
  for: {link: Link, port: Port, device: Device}
  where: [link hasEnd port, port onDevice device]
  faults:
    optic_degraded(link, port): {rate: 0.1, action: "Read the light levels, then clean the connectors or swap the optic"}
  states:
    Dim(port): {shows: degraded}
    DimBothWays(link):
  alarms:
    LowLight(port): {leak: 0.001, from: device, delay: 120, expected: 0.5}
    InterfaceErrors(port): {leak: 0.003, from: device, delay: 180, expected: 0.5}
    LinkFlap(port): {leak: 0.001, from: device, delay: 300}
  effects:
    optic_degraded(link, port) -> Dim(port): 1
    optic_degraded(link, port) -> DimBothWays(link): 0.2
    optic_degraded(link, port) -> Down(link): 0.05
    DimBothWays(link) -> Dim(port): 1
    Dim(port) -> LowLight(port): 0.7
    Dim(port) -> InterfaceErrors(port): 0.75
    Dim(port) -> LinkFlap(port): 0.2
    Down(link) -> LowLight(port): 0.03
    Down(link) -> InterfaceErrors(port): 0.03
    Down(link) -> LinkFlap(port): 0.1
    Unheard(device) -| LowLight(port): 0.95
    Unheard(device) -| InterfaceErrors(port): 0.95
    Unheard(device) -| LinkFlap(port): 0.95

failing_transmitter:
  for: {link: Link, port: Port, far_port: Port, far: Device}
  where: [link hasEnd port, link hasEnd far_port, port != far_port, far_port onDevice far]
  alarms:
    TransmitterAlarm(far_port): {leak: 0.0005, from: far}
  effects:
    optic_degraded(link, port) -> TransmitterAlarm(far_port): 0.3
    Unheard(far) -| TransmitterAlarm(far_port): 0.95

session_failure:
  about: A BGP or IGP session drops while its ports stay up.
  for: {link: Link}
  faults:
    session_failure(link): {rate: 0.3, action: "Read the last reset reason of the session at both ends"}
  effects:
    session_failure(link) -> SessionDown(link): 1

congestion:
  about: One direction of a link is full.
  for: {link: Link, port: Port, device: Device}
  where: [link hasEnd port, port onDevice device]
  faults:
    congestion(link, port): {rate: 2, action: "Look at the top talkers, and for a parallel path that is down"}
  states:
    Full(port): {shows: congested}
  alarms:
    HighUtilisation(port): {leak: 0.005, from: device, delay: 300}
    Discards(port): {leak: 0.005, from: device, delay: 300}
    ProbeSlow(port): {leak: 0.005, from: device, delay: 300}
  effects:
    congestion(link, port) -> Full(port): 1
    Full(port) -> HighUtilisation(port): 0.85
    Full(port) -> Discards(port): 0.75
    Full(port) -> ProbeSlow(port): 0.6
    Unheard(device) -| HighUtilisation(port): 0.95
    Unheard(device) -| Discards(port): 0.95

# Redundancy and layers

bundles:
  about: A bundle works while enough of its links do, and those left carry the load of the others.
  for: {bundle: Bundle, link: Link, other: Link, port: Port}
  where: [link inBundle bundle]
  optional: [other inBundle bundle, other != link, other hasEnd port]
  states:
    BundleDown(bundle): {shows: down, survives_with: quorum}
  alarms:
    LinkDown(bundle): {leak: 0.001, expected: 0.8}
  effects:
    Down(link) -> BundleDown(bundle): 1
    Down(link) -> Full(port): 0.1
    BundleDown(bundle) -> LinkDown(bundle): 0.85

layers:
  about: A link or circuit needs everything that it runs over.
  for: {upper: Transport, lower: Transport}
  where: [upper runsOver lower]
  effects:
    Down(lower) -> Down(upper): 0.98

carried_signal:
  for: {link: Link, lower: Transport, port: Port}
  where: [link runsOver lower, link hasEnd port]
  effects:
    Down(lower) -> LossOfSignal(port): 0.5

provider_circuit:
  about: A leased circuit fails, often with the local port still up.
  for: {circuit: LeasedCircuit, link: Link}
  where: [link runsOver circuit]
  faults:
    provider_outage(circuit): &outage {rate: 1, action: "Call the provider"}
  effects:
    provider_outage(circuit) -> Down(circuit): 0.3
    provider_outage(circuit) -> SessionDown(link): 0.9
    provider_outage(circuit) -> Blocked(link): 0.9

provider_network:
  for: {provider: ProviderNetwork, port: Port, link: Link}
  where: [port onDevice provider, link hasEnd port]
  faults:
    provider_outage(provider): *outage
  effects:
    provider_outage(provider) -> Down(link): 0.3
    provider_outage(provider) -> SessionDown(link): 0.9
    provider_outage(provider) -> Blocked(link): 0.9

# Faults of equipment

card_failure:
  about: A line card dies, and the device's other cards stay quiet.
  for: {card: Card, device: Device}
  where: [card onDevice device]
  faults:
    card_failure(card): {rate: 0.05, action: "Check the card's status, then reseat or replace it"}
  states:
    CardDead(card): {shows: dead}
  alarms:
    CardFailure(card): {leak: 0.0002, from: device, expected: 0.8}
  effects:
    card_failure(card) -> CardDead(card): 1
    CardDead(card) -> CardFailure(card): 0.8
    Unheard(device) -| CardFailure(card): 0.95

device_down:
  for: {device: Device}
  faults:
    device_down(device): {rate: 0.1, action: "Try its console or out-of-band address, and check its power"}
  alarms:
    PowerAlarm(device): {leak: 0.0005, expected: 0.7}
  effects:
    device_down(device) -> Dead(device): 1

site_power:
  about: A site loses power. Devices on batteries may live on for hours.
  for: {site: Site, device: Device}
  where: [device atSite site]
  faults:
    power_loss(site): {rate: 0.05, action: "Check the mains and the UPS at the site"}
  states:
    Blackout(site):
  effects:
    power_loss(site) -> Blackout(site): 0.93
    Blackout(site) -> Dead(device): 0.95
    power_loss(site) -> PowerAlarm(device): 0.55

rack_power:
  for: {rack: Rack, device: Device}
  where: [device inRack rack]
  faults:
    power_loss(rack): {rate: 0.01, action: "Check the rack's breakers and power strips"}
  effects:
    power_loss(rack) -> Dead(device): 0.9
    power_loss(rack) -> PowerAlarm(device): 0.55

feed_power:
  about: A device runs while any one of its feeds does.
  for: {feed: PowerFeed, device: Device}
  where: [device fedBy feed]
  faults:
    power_loss(feed): {rate: 0.03, action: "Check the feed's breaker and UPS"}
  states:
    Unfed(device): {survives_with: 1}
  effects:
    power_loss(feed) -> Unfed(device): 1
    power_loss(feed) -> PowerAlarm(device): 0.6
    Unfed(device) -> Dead(device): 0.95

bad_change:
  about: A change of configuration breaks some of a device's sessions, ports or management.
  for: {device: Device, port: Port, link: Link}
  optional: [port onDevice device, link hasEnd port]
  faults:
    bad_change(device): {rate: 0.03, action: "Compare its configuration with the last good one, and roll back"}
  alarms:
    ConfigChange(device): {leak: 0.002}
  effects:
    bad_change(device) -> ConfigChange(device): 0.9
    bad_change(device) -> SessionDown(link): 0.3
    bad_change(device) -> AdminDown(port): 0.2
    bad_change(device) -> Unmanaged(device): 0.1

monitoring_failure:
  about: A collector stops polling. Its targets seem unreachable, and their neighbours see nothing wrong.
  for: {collector: Collector, domain: Domain}
  where: [collector inDomain domain]
  faults:
    monitoring_failure(domain): {rate: 0.05, action: "Check the collector and its management path"}

monitored_devices:
  for: {device: Device, domain: Domain}
  where: [device inDomain domain, not device type "Collector"]
  effects:
    monitoring_failure(domain) -> Unmanaged(device): 1

# Faults of services

service_failure:
  about: A service such as DNS fails while its hosts still answer pings.
  for: {service: Service, host: Device}
  optional: [service hostedOn host]
  faults:
    service_failure(service): {rate: 1, action: "Query the service on each of its hosts, and read its log"}
  states:
    Impaired(service): {shows: impaired}
    HostsLost(service): {survives_with: quorum}
  alarms:
    ProbeFailed(service): {leak: 0.001, delay: 120, expected: 0.5}
    ProbeSlow(service): {leak: 0.005, delay: 300}
  effects:
    service_failure(service) -> Impaired(service): 1
    Unheard(host) -> HostsLost(service): 1
    HostsLost(service) -> Impaired(service): 0.9
    bad_change(host) -> Impaired(service): 0.4
    Impaired(service) -> ProbeFailed(service): 0.95
    Impaired(service) -> ProbeSlow(service): 0.2

service_needs:
  for: {service: Service, need: Service}
  where: [service needs need]
  effects:
    Impaired(need) -> Impaired(service): 0.7

# Tests, with their costs in minutes

link_tests:
  for: {link: Link}
  tests:
    light_levels(link): {cost: 1, finds: {dark: Down, dim: optic_degraded}, action: "read the light levels on"}
    session_state(link): {cost: 1, finds: {down: SessionDown}, otherwise: up, action: "read the state of the routing session on"}
    otdr(link): {cost: 15, finds: {broken: Severed}, otherwise: intact, action: "run an OTDR on"}

card_tests:
  for: {card: Card}
  tests:
    card_status(card): {cost: 1, finds: {failed: CardDead}, action: "read the status of the card"}

device_tests:
  for: {device: Device}
  tests:
    console(device): {cost: 1, finds: {silent: Dead}, otherwise: answers, action: "try the console or out-of-band address of"}
    config_diff(device): {cost: 2, finds: {changed: bad_change}, otherwise: unchanged, action: "compare the configuration with the last good one on"}

power_tests:
  for: {source: PowerSource}
  tests:
    ups(source): {cost: 1, finds: {failed: power_loss}, action: "check the UPS at"}

circuit_tests:
  for: {circuit: LeasedCircuit}
  tests:
    carrier_call(circuit): {cost: 30, finds: {outage: provider_outage}, action: "call the carrier of"}

risk_tests:
  for: {risk: SharedRisk}
  tests:
    site_visit(risk): {cost: 120, finds: {cut: shared_risk}, otherwise: intact, action: "send a crew to inspect"}

# Messages

recent_change:
  about: A change record makes a bad change likelier for half an hour.
  for: {change: Change, device: Device}
  where: [change about device]
  lasts: 1800
  suggests:
    bad_change(device): 0.02

work_on_link:
  for: {work: Maintenance, link: Link}
  where: [work about link]
  lasts: 14400
  planned: true
  suggests:
    link_failure(link): 0.05

work_on_risk:
  for: {work: Maintenance, risk: SharedRisk}
  where: [work about risk]
  lasts: 14400
  planned: true
  suggests:
    shared_risk(risk): 0.05

work_on_device:
  for: {work: Maintenance, device: Device}
  where: [work about device]
  lasts: 14400
  planned: true
  suggests:
    device_down(device): 0.05

work_on_power:
  for: {work: Maintenance, source: PowerSource}
  where: [work about source]
  lasts: 14400
  planned: true
  suggests:
    power_loss(source): 0.05

report_on_risk:
  about: Someone saw something by a duct, such as digging.
  for: {report: FieldReport, risk: SharedRisk}
  where: [report about risk]
  lasts: 14400
  reports:
    shared_risk(risk): 50

report_on_link:
  for: {report: FieldReport, link: Link}
  where: [report about link]
  lasts: 14400
  reports:
    link_failure(link): 50

report_on_power:
  for: {report: FieldReport, source: PowerSource}
  where: [report about source]
  lasts: 14400
  reports:
    power_loss(source): 50
