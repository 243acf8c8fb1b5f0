BEGIN TRANSACTION;
CREATE TABLE stepwatch_checkpoints (
	time BIGINT NOT NULL, 
	runs BIGINT NOT NULL, 
	PRIMARY KEY (time, runs)
);
CREATE TABLE stepwatch_decision_facts (
	action VARCHAR(64) NOT NULL, 
	subject VARCHAR(64) NOT NULL, 
	metric VARCHAR(64) NOT NULL, 
	decision VARCHAR(64) NOT NULL, 
	run TEXT, 
	who TEXT, 
	said TEXT, 
	time DOUBLE, 
	until_time DOUBLE, 
	PRIMARY KEY (action, subject, metric, decision)
);
CREATE TABLE stepwatch_decisions (
	id VARCHAR(64) NOT NULL, 
	time DOUBLE NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE stepwatch_documents (
	run VARCHAR(64) NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "stepwatch_documents" VALUES('1b8cc9680ce96576',X'1F8B08000000000000037D54DB6EDB300CFD15432F7B98EB4AB2E34B3E60C0800DDB431F061485A1C874AA56B63C49EE5214F9F751B29326DB302331449122C5730EFD465447B684ED6A299BB2A6129A7253952425A318003D5A8B41A0E966E5D11E67AD53E255F471CACB1B9ADF507647E936FE3EC637C67B2BD40816A30671F070F0B867662F4D3C699ED1D46207DA91ED1B791207DCA4599D71724C899D7508721E44F77ACB42750F538C94661E3DD9729A925E59874B1A1285056B52F24BD8619EC8F69EA6EC21259335BDD2801DDE3FC4F25A8175C13A5E9B4B8576E9EB5C85D52919D488E532ACF2936FE28A32DC854E89C54179304F06ABF3F7A7C043D57A284F0310CBBA388623DE2A197BF2E61946D74E605B07D28C5D5C76F0A224DEA6A00DCFF88636659553C63798E8AF03275E9C18260DFFF2F85E9BC95D25664D93D5ACAC8B8A97BC28E20DFB1901CDD886D739FE59596D0A56D12A803D0ADD6AE3F0C675D6D488C104E2B91D6030F6B5DDBD7A7097EA68BD6923416D00966C731A20DC1BD34D73202D2B695E72C6785EF182E74D75D5D593890A58D24D16A472D05E30141C88612FA48F080A29418315DE04C17DFD9C53FA035523AC7C44D54A3FDBA0A77D7F680AFEAEA620A2C174A04F32E737D50EDD976AC42267E0E2059190BA46686878424FC1DFAE8221FE119255F91F5CF2E9CBB7EFC9E25AE15A6840EC735A65C5BAB934A80CE626BB9E85E14322DA9D70CAFD2767625EC026C1BB349C74081F24214312F226A64F581A0B2577E1D8AD4B44B2B28FE8A182F7A3893516A071784635EED78140F5C4B145782D4C1887E0BE9E42718C07E54FD6CE8A513E9E2D81645D6FD9796CD5598B16FAD3125E603CA74136037F2BB9381E425FD613173A37B3954170F70B7199367B1286787613AC9A70E03D76934586DBCBAFD94AF3296055037ECDFEE0FE78FC0D76D99F3F1E050000');
CREATE TABLE stepwatch_event_facts (
	incident VARCHAR(64) NOT NULL, 
	number BIGINT NOT NULL, 
	event TEXT, 
	reason TEXT, 
	suite TEXT, 
	branch TEXT, 
	kind TEXT, 
	host TEXT, 
	state TEXT, 
	title TEXT, 
	cases TEXT, 
	suspects TEXT, 
	owner TEXT, 
	time DOUBLE, 
	began DOUBLE, 
	opened DOUBLE, 
	closed DOUBLE, 
	worse_by DOUBLE, 
	written DOUBLE, 
	PRIMARY KEY (incident, number)
);
CREATE TABLE stepwatch_events (
	id VARCHAR(64) NOT NULL, 
	place BIGINT NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (place)
);
CREATE TABLE stepwatch_hit_facts (
	incident VARCHAR(64) NOT NULL, 
	series VARCHAR(64) NOT NULL, 
	metric VARCHAR(64) NOT NULL, 
	number BIGINT NOT NULL, 
	is_open INTEGER NOT NULL, 
	PRIMARY KEY (incident, series, metric, number)
);
CREATE TABLE stepwatch_metrics (
	run VARCHAR(64) NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	value DOUBLE NOT NULL, 
	PRIMARY KEY (run, name)
);
CREATE TABLE stepwatch_posts (
	channel VARCHAR(64) NOT NULL, 
	incident VARCHAR(64) NOT NULL, 
	event VARCHAR(64) NOT NULL, 
	scope VARCHAR(64) NOT NULL, 
	title TEXT NOT NULL, 
	PRIMARY KEY (channel, incident, event)
);
CREATE TABLE stepwatch_run_facts (
	run VARCHAR(64) NOT NULL, 
	commit_sha TEXT, 
	ci_run TEXT, 
	image TEXT, 
	cause TEXT, 
	jax TEXT, 
	jaxlib TEXT, 
	torch TEXT, 
	transformer_engine TEXT, 
	python TEXT, 
	rocm TEXT, 
	driver TEXT, 
	PRIMARY KEY (run)
);
INSERT INTO "stepwatch_run_facts" VALUES('1b8cc9680ce96576',NULL,NULL,NULL,NULL,'0.8.2',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE stepwatch_runs (
	id VARCHAR(64) NOT NULL, 
	series VARCHAR(64) NOT NULL, 
	time DOUBLE NOT NULL, 
	outcome TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	branch TEXT, 
	base_branch TEXT, 
	trial TEXT, 
	hosts TEXT, 
	last_step BIGINT, 
	settled BIGINT, 
	outliers BIGINT NOT NULL, 
	min DOUBLE, 
	q25 DOUBLE, 
	median DOUBLE, 
	mean DOUBLE, 
	q75 DOUBLE, 
	max DOUBLE, 
	tokens_per_second DOUBLE, 
	tokens_per_second_per_device DOUBLE, 
	tflops_per_device DOUBLE, 
	mfu DOUBLE, 
	final_loss DOUBLE, 
	peak_memory_bytes DOUBLE, 
	time_to_first_step DOUBLE, 
	goodput DOUBLE, 
	flops_per_token DOUBLE, 
	PRIMARY KEY (id)
);
INSERT INTO "stepwatch_runs" VALUES('1b8cc9680ce96576','5fa0965374c873837a81',1772323200.0,'ok','steady/1',NULL,NULL,NULL,NULL,19,18,0,2.0,2.001,2.002,2.00183333333333335346e+00,2.003,2.004,NULL,4.09225096730125278542e+03,1.99816847262440290934e+02,1.52835281675417072877e-01,8.981,NULL,30.0,6.0362112372423970541e-01,4.88281019074973754879e+10);
CREATE TABLE stepwatch_series (
	id VARCHAR(64) NOT NULL, 
	suite TEXT, 
	name TEXT NOT NULL, 
	title TEXT NOT NULL, 
	identity TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "stepwatch_series" VALUES('5fa0965374c873837a81',NULL,'llama','llama[jax=0.8.2]','{"suite": null, "name": "llama", "labels": {"jax": "0.8.2"}, "trainer": "maxtext", "model": "llama2-7b", "global_batch_size": null, "sequence_length": null, "precision": null, "accelerator": "MI300X", "devices": null, "architecture": "gfx942"}');
CREATE TABLE stepwatch_series_facts (
	series VARCHAR(64) NOT NULL, 
	trainer TEXT, 
	model TEXT, 
	precision TEXT, 
	accelerator TEXT, 
	architecture TEXT, 
	global_batch_size DOUBLE, 
	sequence_length DOUBLE, 
	devices DOUBLE, 
	PRIMARY KEY (series)
);
INSERT INTO "stepwatch_series_facts" VALUES('5fa0965374c873837a81','maxtext','llama2-7b',NULL,'MI300X','gfx942',NULL,NULL,NULL);
CREATE TABLE stepwatch_steps (
	run VARCHAR(64) NOT NULL, 
	part INTEGER NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (run, part)
);
INSERT INTO "stepwatch_steps" VALUES('1b8cc9680ce96576',0,X'1F8B0800000000000003ED91BB6EC3300C45FF45F38521EA6153F99520285A5B6D83FA11C4723A04F9F752ECD03543BAC5828E010AC722AFAF66DEA6B77C36BBBD05C1C12320A2450746024991400EE4410114412DA80331281D60D6DC2FF3B08AED6D63611B0F276FD9563E26744AADDAF0A833B9F83B1F3F3E8BDC2BDDDDB344792D254FA7EA48A3F72C71FA65DCA659E6BB9A7159EB9C49C6E326A5A464A564256C955119945EE994A4ACE05FAACAAAB2AAAC2AABCAAAB2AA4CD2C8902FC73EBF94E52BD776F64C4923F52974363927EEB3F2F834FE927F1F97530D3E587D5C0C44D17113F0ACFC431A871B4CBEE4B9D4CCE52F6CF39A4B19F36076FEF60326BCBFD2B5040000');
CREATE TABLE stepwatch_validity (
	run VARCHAR(64) NOT NULL, 
	decision VARCHAR(64) NOT NULL, 
	time DOUBLE NOT NULL, 
	valid INTEGER NOT NULL, 
	who TEXT, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (run, decision)
);
CREATE TABLE stepwatch_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT stepwatch_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "stepwatch_version" VALUES('3');
CREATE INDEX stepwatch_runs_by_time ON stepwatch_runs (time, id);
CREATE INDEX stepwatch_runs_by_series ON stepwatch_runs (series, time, id);
CREATE VIEW stepwatch_view_runs AS 
SELECT r.id, r.time, strftime('%Y-%m-%dT%H:%M:%SZ', r.time, 'unixepoch') AS started, r.series, s.suite, s.name, s.title, r.outcome, f.cause,
  r.branch, r.base_branch, r.trial, r.rule,
  COALESCE(v.valid, 1) AS valid,
  CASE WHEN v.valid = 0 THEN v.reason END AS invalid_reason,
  CASE WHEN v.valid = 0 THEN v.who END AS invalidated_by,
  CASE WHEN COALESCE(v.valid, 1) = 1 AND r.outcome = 'ok' AND r.trial IS NULL AND r.base_branch IS NULL
    THEN 1 ELSE 0 END AS in_history,
  w.trainer, w.model, w.global_batch_size, w.sequence_length, w.precision AS training_precision,
  w.accelerator, w.architecture, w.devices, r.hosts, f.commit_sha, f.ci_run, f.image, f.jax, f.jaxlib, f.torch, f.transformer_engine, f.python, f.rocm, f.driver,
  r.median AS step_time, r.mean AS mean_step_time, r.min AS min_step_time, r.q25 AS q25_step_time, r.q75 AS q75_step_time, r.max AS max_step_time, r.tokens_per_second AS tokens_per_second, r.tokens_per_second_per_device AS tokens_per_second_per_device, r.tflops_per_device AS tflops_per_device, r.mfu AS mfu, r.final_loss AS final_loss, r.peak_memory_bytes AS peak_memory_bytes, r.time_to_first_step AS time_to_first_step, r.goodput AS goodput,
  (SELECT m.value FROM stepwatch_metrics m WHERE m.run = r.id AND m.name = 'samples_per_second')
    AS samples_per_second
FROM stepwatch_runs r
JOIN stepwatch_series s ON s.id = r.series
LEFT JOIN stepwatch_series_facts w ON w.series = r.series
LEFT JOIN stepwatch_run_facts f ON f.run = r.id
LEFT JOIN stepwatch_validity v ON v.run = r.id AND NOT EXISTS (
  SELECT 1 FROM stepwatch_validity later
  WHERE later.run = v.run AND (later.time > v.time OR (later.time = v.time AND later.decision > v.decision))
);
CREATE VIEW stepwatch_view_metrics AS 
SELECT r.id, r.time, r.started, r.series, r.suite, r.name, r.title, r.branch, r.accelerator, r.in_history,
  m.name AS metric, m.value
FROM stepwatch_metrics m JOIN stepwatch_view_runs r ON r.id = m.run;
CREATE VIEW stepwatch_view_incidents AS 
SELECT e.incident AS id, e.opened AS time, strftime('%Y-%m-%dT%H:%M:%SZ', e.began, 'unixepoch') AS began, strftime('%Y-%m-%dT%H:%M:%SZ', e.opened, 'unixepoch') AS opened, strftime('%Y-%m-%dT%H:%M:%SZ', e.closed, 'unixepoch') AS closed,
  e.closed AS closed_time, e.suite, e.branch, e.kind, e.state,
  CASE WHEN o.heard > 0 AND e.kind IN ('regression', 'failure', 'silence') THEN 1 ELSE 0 END AS fails,
  e.title, e.cases, e.worse_by, e.suspects, e.host, COALESCE((
  SELECT NULLIF(d.said, '') FROM stepwatch_decision_facts d
  WHERE d.action = 'owner' AND d.subject = e.incident AND NOT EXISTS (
  SELECT 1 FROM stepwatch_decision_facts later
  WHERE later.action = d.action AND later.subject = d.subject AND later.metric = d.metric
    AND (later.time > d.time OR (later.time = d.time AND later.decision > d.decision))
)
), e.owner) AS owner, (
  SELECT NULLIF(d.said, '') FROM stepwatch_decision_facts d
  WHERE d.action = 'ticket' AND d.subject = e.incident AND NOT EXISTS (
  SELECT 1 FROM stepwatch_decision_facts later
  WHERE later.action = d.action AND later.subject = d.subject AND later.metric = d.metric
    AND (later.time > d.time OR (later.time = d.time AND later.decision > d.decision))
)
) AS ticket,
  CASE WHEN o.heard = 0 THEN strftime('%Y-%m-%dT%H:%M:%SZ', o.muted_until, 'unixepoch') END AS muted_until, strftime('%Y-%m-%dT%H:%M:%SZ', e.written, 'unixepoch') AS as_of
FROM stepwatch_event_facts e
LEFT JOIN (
  SELECT h.incident, COUNT(*) - COUNT(d.until_time) AS heard, MIN(d.until_time) AS muted_until
  FROM stepwatch_hit_facts h
  LEFT JOIN stepwatch_decision_facts d
    ON d.action = 'mute' AND d.subject = h.series AND d.until_time > CAST(strftime('%s', 'now') AS REAL) AND NOT EXISTS (
  SELECT 1 FROM stepwatch_decision_facts later
  WHERE later.action = d.action AND later.subject = d.subject AND later.metric = d.metric
    AND (later.time > d.time OR (later.time = d.time AND later.decision > d.decision))
)
  WHERE h.is_open = 1 AND NOT EXISTS (
    SELECT 1 FROM stepwatch_hit_facts later
    WHERE later.incident = h.incident AND later.series = h.series AND later.metric = h.metric
      AND later.number > h.number
  )
  GROUP BY h.incident
) o ON o.incident = e.incident
WHERE NOT EXISTS (
  SELECT 1 FROM stepwatch_event_facts later WHERE later.incident = e.incident AND later.number > e.number
);
CREATE VIEW stepwatch_view_events AS 
SELECT incident, number, time, strftime('%Y-%m-%dT%H:%M:%SZ', time, 'unixepoch') AS happened, event, reason, suite, branch, kind, state, title, worse_by
FROM stepwatch_event_facts;
CREATE VIEW stepwatch_acceptances AS 
SELECT subject AS series, run, metric, said AS reason, who, time FROM stepwatch_decision_facts WHERE action = 'accept';
COMMIT;
