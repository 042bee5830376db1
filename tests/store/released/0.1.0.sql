PRAGMA application_id = 1349011316;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE blobs (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    digest TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, digest)
);
INSERT INTO "blobs" VALUES('ac6c08216491e51d47f3','b982af9670e386527f8ee60fb5d3f8e4e8b599b43d61efd3f0a0eedf29ae6de1','{"type":"started","at":1798378595.883,"format":1,"workflow":"orders","phase":"ask","message":"<LARGE>","state":{"paid":false},"owner":"large"}');
CREATE TABLE events (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, position)
);
INSERT INTO "events" VALUES('cc2a149465e6950b953c',0,'{"type":"started","at":1.0,"format":1,"workflow":"orders","phase":"ask","message":"Hi","state":{"paid":false},"owner":"timer"}');
INSERT INTO "events" VALUES('cc2a149465e6950b953c',1,'{"type":"asked","at":1.0,"model":"scripted","estimate":{"input_tokens":40,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('cc2a149465e6950b953c',2,'{"type":"replied","at":1.0,"worked":0.008,"usage":{"steps":1,"input_tokens":40,"output_tokens":2,"estimated":true},"text":"Pay?"}');
INSERT INTO "events" VALUES('cc2a149465e6950b953c',3,'{"type":"rested","at":1.0,"worked":0.001,"status":"waiting","reason":"Waiting for an answer.","pending":[{"id":"question-1","kind":"question","description":"Pay?"}],"wake_at":1261440001.0}');
INSERT INTO "events" VALUES('39e6a736bbdcebe3bff5',0,'{"type":"started","at":1.0,"format":1,"workflow":"orders","phase":"ask","message":"Hi","state":{"paid":false},"owner":"gave_up"}');
INSERT INTO "events" VALUES('39e6a736bbdcebe3bff5',1,'{"type":"asked","at":1.0,"model":"scripted","estimate":{"input_tokens":40,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('39e6a736bbdcebe3bff5',2,'{"type":"replied","at":1.0,"worked":0.001,"usage":{"steps":1,"input_tokens":40,"output_tokens":2,"estimated":true},"text":"Pay?"}');
INSERT INTO "events" VALUES('39e6a736bbdcebe3bff5',3,'{"type":"rested","at":1.0,"status":"waiting","reason":"Waiting for an answer.","pending":[{"id":"question-1","kind":"question","description":"Pay?"}],"wake_at":1261440001.0}');
INSERT INTO "events" VALUES('39e6a736bbdcebe3bff5',4,'{"type":"moved","at":1798378595.847,"to":"gave_up","exit":"ask>gave_up","cause":"expiry","reason":"after 14600 d"}');
INSERT INTO "events" VALUES('d61b9872f400bad53811',0,'{"type":"started","at":1798378595.85,"format":1,"workflow":"orders","phase":"ask","message":"pay","state":{"paid":false},"owner":"completed"}');
INSERT INTO "events" VALUES('d61b9872f400bad53811',1,'{"type":"asked","at":1798378595.852,"model":"scripted","estimate":{"input_tokens":40,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('d61b9872f400bad53811',2,'{"type":"replied","at":1798378595.854,"worked":0.001,"usage":{"steps":1,"input_tokens":40,"output_tokens":2,"estimated":true},"calls":[{"name":"pay"}]}');
INSERT INTO "events" VALUES('d61b9872f400bad53811',3,'{"type":"called","at":1798378595.854,"key":"1.0","tool":"pay","like":"c6a8c13b667b"}');
INSERT INTO "events" VALUES('d61b9872f400bad53811',4,'{"type":"returned","at":1798378595.857,"worked":0.004,"key":"1.0","text":"Done.","patch":[["set",["paid"],true]]}');
INSERT INTO "events" VALUES('d61b9872f400bad53811',5,'{"type":"merged","at":1798378595.857,"key":"1.0"}');
INSERT INTO "events" VALUES('d61b9872f400bad53811',6,'{"type":"moved","at":1798378595.857,"worked":0.003,"to":"done","exit":"ask>done","reason":"paid"}');
INSERT INTO "events" VALUES('7f5d63e21f88451dfe3b',0,'{"type":"started","at":1798378595.864,"format":1,"workflow":"orders","phase":"ask","message":"break","state":{"paid":false},"owner":"failed"}');
INSERT INTO "events" VALUES('7f5d63e21f88451dfe3b',1,'{"type":"asked","at":1798378595.866,"model":"scripted","estimate":{"input_tokens":40,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('7f5d63e21f88451dfe3b',2,'{"type":"replied","at":1798378595.867,"worked":0.001,"usage":{"steps":1,"input_tokens":40,"output_tokens":2,"estimated":true},"calls":[{"name":"pay"}]}');
INSERT INTO "events" VALUES('7f5d63e21f88451dfe3b',3,'{"type":"called","at":1798378595.867,"key":"1.0","tool":"pay","like":"c6a8c13b667b"}');
INSERT INTO "events" VALUES('7f5d63e21f88451dfe3b',4,'{"type":"returned","at":1798378595.868,"worked":0.001,"key":"1.0","kind":"fatal","text":"pay: broken"}');
INSERT INTO "events" VALUES('7f5d63e21f88451dfe3b',5,'{"type":"rested","at":1798378595.868,"status":"failed","reason":"pay: broken"}');
INSERT INTO "events" VALUES('10fb8d91be6409a2cc0d',0,'{"type":"started","at":1798378595.87,"format":1,"workflow":"orders","phase":"ask","message":"Hi","state":{"paid":false},"owner":"cancelled"}');
INSERT INTO "events" VALUES('10fb8d91be6409a2cc0d',1,'{"type":"asked","at":1798378595.872,"model":"scripted","estimate":{"input_tokens":40,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('10fb8d91be6409a2cc0d',2,'{"type":"replied","at":1798378595.873,"worked":0.001,"usage":{"steps":1,"input_tokens":40,"output_tokens":2,"estimated":true},"text":"Pay?"}');
INSERT INTO "events" VALUES('10fb8d91be6409a2cc0d',3,'{"type":"rested","at":1798378595.873,"status":"waiting","reason":"Waiting for an answer.","pending":[{"id":"question-1","kind":"question","description":"Pay?"}],"wake_at":3059818595.873}');
INSERT INTO "events" VALUES('10fb8d91be6409a2cc0d',4,'{"type":"cancelled","at":1798378595.877,"id":"39e87339e5f600c9","sent":1798378595.8745492}');
INSERT INTO "events" VALUES('10fb8d91be6409a2cc0d',5,'{"type":"rested","at":1798378595.877,"status":"cancelled","reason":"Cancelled."}');
INSERT INTO "events" VALUES('1e3833ca799bf217cf7f',0,'{"type":"started","at":1798378595.878,"format":1,"workflow":"orders","phase":"ask","message":"Hi","state":{"paid":false},"owner":"waiting"}');
INSERT INTO "events" VALUES('1e3833ca799bf217cf7f',1,'{"type":"asked","at":1798378595.88,"model":"scripted","estimate":{"input_tokens":40,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('1e3833ca799bf217cf7f',2,'{"type":"replied","at":1798378595.882,"worked":0.001,"usage":{"steps":1,"input_tokens":40,"output_tokens":2,"estimated":true},"text":"Pay?"}');
INSERT INTO "events" VALUES('1e3833ca799bf217cf7f',3,'{"type":"rested","at":1798378595.882,"status":"waiting","reason":"Waiting for an answer.","pending":[{"id":"question-1","kind":"question","description":"Pay?"}],"wake_at":3059818595.882}');
INSERT INTO "events" VALUES('ac6c08216491e51d47f3',0,'@store:b982af9670e386527f8ee60fb5d3f8e4e8b599b43d61efd3f0a0eedf29ae6de1');
INSERT INTO "events" VALUES('ac6c08216491e51d47f3',1,'{"type":"asked","at":1798378595.887,"model":"scripted","estimate":{"input_tokens":17539,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('ac6c08216491e51d47f3',2,'{"type":"replied","at":1798378595.888,"worked":0.002,"usage":{"steps":1,"input_tokens":17539,"output_tokens":2,"estimated":true},"text":"Pay?"}');
INSERT INTO "events" VALUES('ac6c08216491e51d47f3',3,'{"type":"rested","at":1798378595.888,"status":"waiting","reason":"Waiting for an answer.","pending":[{"id":"question-1","kind":"question","description":"Pay?"}],"wake_at":3059818595.888}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',0,'{"type":"started","at":1798378595.889,"format":1,"workflow":"orders","phase":"ask","message":"Hi","state":{"paid":false},"owner":"paused"}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',1,'{"type":"asked","at":1798378595.891,"model":"scripted","estimate":{"input_tokens":40,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',2,'{"type":"replied","at":1798378595.893,"worked":0.001,"usage":{"steps":1,"input_tokens":40,"output_tokens":2,"estimated":true},"text":"Pay?"}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',3,'{"type":"rested","at":1798378595.893,"status":"waiting","reason":"Waiting for an answer.","pending":[{"id":"question-1","kind":"question","description":"Pay?"}],"wake_at":3059818595.8929996}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',4,'{"type":"said","at":1798378595.897,"id":"e4a3563236028be8","sent":1798378595.8939724,"text":"Hm"}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',5,'{"type":"asked","at":1798378595.897,"model":"scripted","estimate":{"input_tokens":51,"estimated":true}}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',6,'{"type":"replied","at":1798378595.899,"worked":0.001,"usage":{"steps":1,"input_tokens":51,"output_tokens":2,"estimated":true},"text":"Pay?"}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',7,'{"type":"rested","at":1798378595.899,"status":"waiting","reason":"Waiting for an answer.","pending":[{"id":"question-2","kind":"question","description":"Pay?"}],"wake_at":3059818595.899}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',8,'{"type":"said","at":1798378595.902,"id":"cb0d577138b102ef","sent":1798378595.900079,"text":"Hm"}');
INSERT INTO "events" VALUES('9dbb472665c5c4266c0b',9,'{"type":"rested","at":1798378595.902,"status":"paused","reason":"The run''s budget is spent: 2 of 2 steps.","cause":"budget"}');
INSERT INTO "events" VALUES('439ef1c6bc7b61e4d3be',0,'{"type":"started","at":1798378595.904,"format":1,"workflow":"orders","phase":"ask","message":"Hi","state":{"paid":false},"owner":"unread"}');
INSERT INTO "events" VALUES('439ef1c6bc7b61e4d3be',1,'{"type":"asked","at":1798378595.906,"model":"scripted","estimate":{"input_tokens":40,"estimated":true},"prompt":"Ask.","tools":[{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}],"view":[["set",[],{"paid":false}]]}');
INSERT INTO "events" VALUES('439ef1c6bc7b61e4d3be',2,'{"type":"replied","at":1798378595.907,"worked":0.001,"usage":{"steps":1,"input_tokens":40,"output_tokens":2,"estimated":true},"text":"Pay?"}');
INSERT INTO "events" VALUES('439ef1c6bc7b61e4d3be',3,'{"type":"rested","at":1798378595.907,"status":"waiting","reason":"Waiting for an answer.","pending":[{"id":"question-1","kind":"question","description":"Pay?"}],"wake_at":3059818595.907}');
INSERT INTO "events" VALUES('bf7a152351487ceaef95',0,'{"type":"started","at":1798378595.91,"format":1,"workflow":"orders","phase":"ask","message":"pay","state":{"paid":false},"owner":"running"}');
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY,
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    body TEXT NOT NULL
);
INSERT INTO "inbox" VALUES(1,'439ef1c6bc7b61e4d3be','{"type":"said","id":"d6e07c58c197e95e","sent":1798378595.9082818,"text":"pay"}');
CREATE TABLE releases (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    write TEXT NOT NULL,
    PRIMARY KEY (run, write)
) WITHOUT ROWID;
INSERT INTO "releases" VALUES('10fb8d91be6409a2cc0d','3446ba30a27c6f766afbb8a9:4:2');
INSERT INTO "releases" VALUES('10fb8d91be6409a2cc0d','6ea65f7f9e1c74559b60b985:2:2');
INSERT INTO "releases" VALUES('1e3833ca799bf217cf7f','c8a5ba0dc3c181e2572cd47e:2:2');
INSERT INTO "releases" VALUES('39e6a736bbdcebe3bff5','1ded4ecad8c7318286c5c2ca:2:2');
INSERT INTO "releases" VALUES('39e6a736bbdcebe3bff5','80afa2097fea3b718ce0e34a:4:1');
INSERT INTO "releases" VALUES('439ef1c6bc7b61e4d3be','3bdd3d8ae5d86db49faefe27:2:2');
INSERT INTO "releases" VALUES('7f5d63e21f88451dfe3b','e94fee16ad19e3ac035a1c9c:4:2');
INSERT INTO "releases" VALUES('9dbb472665c5c4266c0b','4de43c47d86e19d8e81f8928:2:2');
INSERT INTO "releases" VALUES('9dbb472665c5c4266c0b','50bcd346e2e228e4f7eaf6e1:8:2');
INSERT INTO "releases" VALUES('9dbb472665c5c4266c0b','dfde98fdf3eb92b84d83d356:6:2');
INSERT INTO "releases" VALUES('ac6c08216491e51d47f3','82d7ce0e3af1fa08c0876a48:2:2');
INSERT INTO "releases" VALUES('cc2a149465e6950b953c','b6cec8ea17f62656f286aa20:2:2');
INSERT INTO "releases" VALUES('d61b9872f400bad53811','0396c40bcc7edbb7828a086b:4:3');
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    workflow TEXT NOT NULL,
    owner TEXT,
    status TEXT NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    due REAL,
    ended REAL,
    length INTEGER NOT NULL DEFAULT 0,
    token TEXT,
    lease REAL NOT NULL DEFAULT 0,
    lapsed INTEGER NOT NULL DEFAULT 0,
    last_write TEXT,
    in_bucket INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "runs" VALUES('cc2a149465e6950b953c','orders','timer','waiting',1.0,1.79837859580354762073e+09,1261440001.0,NULL,4,NULL,1.7983786038035266399e+09,0,'b6cec8ea17f62656f286aa20:2:2',0);
INSERT INTO "runs" VALUES('39e6a736bbdcebe3bff5','orders','gave_up','gave_up',1.0,1.79837859584883666039e+09,NULL,1.79837859584883666039e+09,5,NULL,1.79837860384875202176e+09,0,'80afa2097fea3b718ce0e34a:4:1',0);
INSERT INTO "runs" VALUES('d61b9872f400bad53811','orders','completed','completed',1798378595.85,1.7983785958628582955e+09,NULL,1.7983785958628582955e+09,7,NULL,1.79837860386279249193e+09,0,'0396c40bcc7edbb7828a086b:4:3',0);
INSERT INTO "runs" VALUES('7f5d63e21f88451dfe3b','orders','failed','failed',1798378595.864,1.79837859586857104305e+09,NULL,1.79837859586857104305e+09,6,NULL,1.79837860386854529381e+09,0,'e94fee16ad19e3ac035a1c9c:4:2',0);
INSERT INTO "runs" VALUES('10fb8d91be6409a2cc0d','orders','cancelled','cancelled',1798378595.87,1.79837859587744641311e+09,NULL,1.79837859587744641311e+09,6,NULL,1.79837860387742280959e+09,0,'3446ba30a27c6f766afbb8a9:4:2',0);
INSERT INTO "runs" VALUES('1e3833ca799bf217cf7f','orders','waiting','waiting',1798378595.878,1.79837859588213372233e+09,3059818595.882,NULL,4,NULL,1.79837860388210797309e+09,0,'c8a5ba0dc3c181e2572cd47e:2:2',0);
INSERT INTO "runs" VALUES('ac6c08216491e51d47f3','orders','large','waiting',1798378595.883,1.7983785958885629177e+09,3059818595.888,NULL,4,NULL,1.79837860388853764534e+09,0,'82d7ce0e3af1fa08c0876a48:2:2',0);
INSERT INTO "runs" VALUES('9dbb472665c5c4266c0b','orders','paused','paused',1798378595.889,1.79837859590284061426e+09,NULL,NULL,10,NULL,1.79837860390279150012e+09,0,'50bcd346e2e228e4f7eaf6e1:8:2',0);
INSERT INTO "runs" VALUES('439ef1c6bc7b61e4d3be','orders','unread','waiting',1798378595.904,1.79837859590727019314e+09,1.79837859590895485879e+09,NULL,4,NULL,1.79837860390724563596e+09,0,'3bdd3d8ae5d86db49faefe27:2:2',0);
INSERT INTO "runs" VALUES('bf7a152351487ceaef95','orders','running','running',1798378595.91,1798378595.91,1.79837859591002321244e+09,NULL,1,NULL,0.0,0,NULL,0);
CREATE INDEX inbox_by_run ON inbox (run);
CREATE INDEX runs_due ON runs (workflow, due) WHERE due IS NOT NULL;
CREATE INDEX runs_ended ON runs (ended, workflow) WHERE ended IS NOT NULL;
CREATE INDEX runs_by ON runs (created, id);
CREATE INDEX runs_by_workflow ON runs (workflow, created, id);
CREATE INDEX runs_by_status ON runs (status, created, id);
CREATE INDEX runs_by_owner ON runs (owner, created, id);
CREATE INDEX runs_by_workflow_status ON runs (workflow, status, created, id);
CREATE INDEX runs_by_workflow_owner ON runs (workflow, owner, created, id);
CREATE INDEX runs_by_status_owner ON runs (status, owner, created, id);
CREATE INDEX runs_by_workflow_status_owner ON runs (workflow, status, owner, created, id);
COMMIT;
